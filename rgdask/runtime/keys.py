"""Keys that are derived from what is computed: the code, its arguments, and the keys of its inputs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, partial
from hashlib import blake2b
from importlib import metadata
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any
from uuid import uuid4

import numpy as np
from pydantic import BaseModel

from rgdask.storage.digests import digest

NUMERICAL_LIBRARIES = ["numpy", "scipy", "numba", "llvmlite", "scikit-learn", "python-picard"]
_PACKAGE = Path(__file__).parents[1]
_CHANGES_NO_NUMBER = ("report", "api", "cli.py", "run.py", "__main__.py")
# A parser would take half a second in every process. A test shows that these two agree with one on all our files.
_DOCSTRING = re.compile(r'\n *r?""".*?"""(?=\n)', re.DOTALL)
_COMMENT = re.compile(r"#(?<=[ \n]#)( .*)?(?=\n)")
_EDITION = ContextVar("edition of the user's code", default="")


class Keyed:
    """Has a key already, which stands for it in any other key."""

    @property
    def key(self) -> str:
        raise NotImplementedError


def key_of(*values: object) -> str:
    """A dataclass's field with `compare=False` is left out: it says where or how fast, and not what."""
    return digest(code_version(), _described(values))


def digest_of_settings(settings: object) -> str:
    """Return a digest of a user's values that is the same in every process, and changes with no code."""
    with plugins_known_as("any"):
        return digest(_described(settings, is_setting=True))


@contextmanager
def plugins_known_as(edition: str) -> Iterator[None]:
    """Have `edition` stand for all code of the user's, in the keys that are derived meanwhile."""
    before = _EDITION.set(edition)
    try:
        yield
    finally:
        _EDITION.reset(before)


@cache
def code_version() -> str:
    """Return a digest of all the code that can change a number: ours, and the versions of the libraries."""
    paths = [
        path for path in sorted(_PACKAGE.rglob("*.py")) if path.relative_to(_PACKAGE).parts[0] not in _CHANGES_NO_NUMBER
    ]
    sources = [without_prose(path.read_text("utf-8")) for path in paths]
    return digest(sources, [metadata.version(name) for name in NUMERICAL_LIBRARIES])


def without_prose(source: str) -> str:
    """Return one of our source files without its docstrings, comments and blank lines."""
    code = _COMMENT.sub("", _DOCSTRING.sub("", f"\n{source}\n"))
    return "\n".join(filter(None, map(str.rstrip, code.splitlines())))


def is_ours(code: Any) -> bool:
    return bool(code.__module__.partition(".")[0] == "rgdask")


def _described(value: Any, is_setting: bool = False) -> Any:
    """Return built-in values whose `repr` is the same in every process. A user's setting may be of any type."""
    if isinstance(value, Enum):
        return type(value).__name__, _described(value.value, is_setting)
    if value is None or isinstance(value, str | bytes | int | float | complex | range | np.generic | Path):
        return value
    if isinstance(value, Keyed):
        return value.key
    if isinstance(value, list | tuple):
        return [_described(inner, is_setting) for inner in value]
    if isinstance(value, dict):
        return [_described(pair, is_setting) for pair in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(repr(_described(inner, is_setting)) for inner in value)
    if isinstance(value, np.ndarray):
        held = value.tolist() if value.dtype.kind in "OT" else blake2b(value.tobytes()).digest()
        return str(value.dtype), value.shape, _described(held, is_setting)
    if isinstance(value, type | FunctionType):
        name = value.__module__, value.__qualname__
        # Outside a run, nothing vouches for a user's code, so no two keys of it are equal.
        return name if is_ours(value) else (name, _EDITION.get() or uuid4().hex)
    if isinstance(value, BaseModel):
        return [_described(type(value)), _described(dict(value), is_setting=True)]
    if is_dataclass(value):
        compared = [getattr(value, field.name) for field in fields(value) if field.compare]
        return _described((type(value), compared), is_setting)
    if isinstance(value, MethodType):
        return _described((value.__func__, value.__self__), is_setting)
    if isinstance(value, partial):
        return _described((value.func, value.args, value.keywords), is_setting)
    if not is_setting:
        raise TypeError(f"no key can be derived from a {type(value).__name__}")
    from dask.base import tokenize

    return tokenize(value)
