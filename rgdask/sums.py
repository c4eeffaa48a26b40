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
    if isinstance(first, tuple):
        raise TypeError("a sum cannot be a tuple. Use a dict to add several things, or a list to collect them")
    return first + second


def add_all(parts: Iterable[Any]) -> Any:
    return reduce(add, parts, None)
