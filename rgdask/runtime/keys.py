"""Keys that are derived from what is computed: the code, its arguments, and the keys of its inputs."""

import dis
import sys
import sysconfig
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, partial
from hashlib import blake2b
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from rgdask.storage.digests import digest

NUMERICAL_LIBRARIES = ["numpy", "scipy", "numba", "llvmlite", "scikit-learn", "python-picard"]
_PACKAGE = Path(__file__).parents[1]
_CHANGES_NO_NUMBER = ("report", "api", "cli.py", "run.py", "__main__.py")


class Keyed:
    """Has a key already, which stands for it in any other key."""

    @property
    def key(self) -> str:
        raise NotImplementedError


def key_of(*values: object) -> str:
    """A dataclass's field with `compare=False` is left out: it says where or how fast, and not what."""
    return digest(code_version(), _described(values, []))


def outside_code(*things: object) -> str:
    """Changes with the code of a user's own classes and the settings of their instances, and not with our code."""
    return digest(_described(things, []))


@cache
def code_version() -> str:
    paths = sorted(_PACKAGE.rglob("*.py"))
    sources = [path.read_bytes() for path in paths if path.relative_to(_PACKAGE).parts[0] not in _CHANGES_NO_NUMBER]
    return digest(sources, [metadata.version(name) for name in NUMERICAL_LIBRARIES])


def is_ours(code: Any) -> bool:
    return bool(code.__module__.partition(".")[0] == "rgdask")


def _described(value: Any, within: list[object]) -> Any:
    """As built-in values, whose `repr` is the same in every process. `within` holds the code being described."""
    if isinstance(value, Enum):
        return type(value).__name__, _described(value.value, within)
    if value is None or isinstance(value, str | bytes | int | float | complex | range | np.generic | Path):
        return value
    if isinstance(value, Keyed):
        return value.key
    if isinstance(value, list | tuple):
        return [_described(inner, within) for inner in value]
    if isinstance(value, dict):
        return [_described(pair, within) for pair in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(repr(_described(inner, within)) for inner in value)
    if isinstance(value, np.ndarray):
        held = value.tolist() if value.dtype.kind in "OT" else blake2b(value.tobytes()).digest()
        return str(value.dtype), value.shape, _described(held, within)
    if isinstance(value, type | FunctionType):
        return _code(value, within)
    if isinstance(value, ModuleType):
        return _package_state(value.__name__)
    if isinstance(value, BaseModel):
        return [_described(type(value), within), _described(dict(value), [*within, BaseModel])]
    if is_dataclass(value):
        return _described((type(value), [getattr(value, own.name) for own in fields(value) if own.compare]), within)
    return _wrapped(value, within)


def _wrapped(value: Any, within: list[object]) -> Any:
    """What holds a function, or else anything that a user's code may refer to."""
    if isinstance(value, MethodType):
        return _described((value.__func__, value.__self__), within)
    if isinstance(value, partial):
        return _described((value.func, value.args, value.keywords), within)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _described(value.co_consts, within)
    if not within:
        raise TypeError(f"no key can be derived from a {type(value).__name__}")
    for holder in ("__wrapped__", "fget", "func"):  # decorators and properties
        if isinstance(inner := getattr(value, holder, None), FunctionType):
            return _described(inner, within)
    from dask.base import tokenize

    return tokenize(value)


def _code(code: Any, within: list[object]) -> Any:
    """A user's code is described as it was loaded, since a notebook has no file, and a file may be newer."""
    name = code.__module__, code.__qualname__
    if is_ours(code) or code in within:
        return name
    state = _package_state(code.__module__)
    if _is_library(code.__module__):
        return name, state
    if isinstance(code, type):
        own = vars(code).items()
        members = {key: member for key, member in own if not key.startswith(("__", "_abc", "model_config"))}
        members |= {key: member for key, member in own if _is_written_in(member, code.__module__)}
        return name, state, _described((code.__bases__, sorted(members.items())), [*within, code])
    used = {key: code.__globals__[key] for key in sorted(_names(code.__code__)) if key in code.__globals__}
    enclosed = [cell.cell_contents for cell in code.__closure__ or ()]
    parts = code.__code__, code.__defaults__, code.__kwdefaults__, enclosed, used
    return name, state, _described(parts, [*within, code])


def _is_written_in(member: object, module: str) -> bool:
    return isinstance(member, FunctionType) and member.__module__ == module


def _names(code: CodeType) -> set[str]:
    """Of the globals that it reads. Those of attributes would bring in a notebook's unrelated variables."""
    loaded = {own.argval for own in dis.get_instructions(code) if own.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return loaded.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _file_of(module: str) -> Path | None:
    """Its package's, or its own where the package is only a folder."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in (module.partition(".")[0], module))
    file = next(filter(None, files), None)
    return Path(file) if file and module != "__main__" else None


def _is_library(module: str) -> bool:
    """Installed code, which changes only with its files."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return True
    file = _file_of(module)
    return bool(file and any(file.is_relative_to(sysconfig.get_path(place)) for place in ("purelib", "platlib")))


def _package_state(module: str) -> object:
    """Covers the helpers that a function reaches through a module, or imports as it runs."""
    top, file = module.partition(".")[0], _file_of(module)
    if not file or top in ("rgdask", *sys.stdlib_module_names):
        return top
    return _installed_state(top, file) if _is_library(module) else sorted(map(_sources_at, _files_reached(module)))


def _files_reached(module: str) -> set[Path]:
    """Of a user's module, and of those that it has imported, in turn."""
    files, pending = {}, [module]
    while pending:
        name = pending.pop()
        if name not in files and (file := _file_of(name)) and not (_is_library(name) or file.is_relative_to(_PACKAGE)):
            files[name] = file
            held = vars(sys.modules.get(name, sys)).values()
            pending += [own.__name__ for own in held if isinstance(own, ModuleType)]
            pending += [own.__module__ or "" for own in held if isinstance(own, type | FunctionType)]
    return set(files.values())


@cache
def _installed_state(top: str, file: Path) -> str:
    """A user's own package may be installed anew under the same version."""
    with suppress(metadata.PackageNotFoundError):
        if top in NUMERICAL_LIBRARIES:
            return metadata.version(top)
    return _sources_at(file)


def _sources_at(file: Path) -> str:
    paths = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    return digest([blake2b(path.read_bytes()).digest() for path in paths if path.is_file()])
