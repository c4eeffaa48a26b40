"""Adding up what blocks give."""

from collections.abc import Iterable
from functools import reduce
from typing import Any


def add(first: Any, second: Any) -> Any:
    """`+`, key by key for dicts, and with None for nothing."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: add(first.get(key), second.get(key)) for key in {**first, **second}}
    return first + second


def checked(term: Any) -> Any:
    """Of a user's sum. Tuples would be joined, where their parts are meant to be added."""
    if isinstance(term, tuple):
        raise TypeError("a sum cannot be a tuple. Use a dict to add several things, or a list to collect them")
    for inner in term.values() if isinstance(term, dict) else ():
        checked(inner)
    return term


def add_all(parts: Iterable[Any]) -> Any:
    return reduce(add, parts, None)
