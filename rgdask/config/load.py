"""From a YAML file or a dict, and `--set` overrides, to a Config or a message about what is wrong."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from rgdask.config.schema import Config
from rgdask.config.sweeps import points_of, set_key, swept_values
from rgdask.corpus.kinds import KINDS
from rgdask.errors import InputError
from rgdask.filters import FILTERS

MOST_BYTES = 256_000
MOST_VALUES = 50_000
_MOST_DEPTH = 16
_PATHS = ("source", "store", "output", "model", "metadata")
_TOO_LARGE = f"the config is nested too deeply, refers to itself, or has over {MOST_VALUES:,} values"
# In Azure's URLs, what stands before the @ is the container.
_CREDENTIAL_IN_URL = re.compile(r"^(?!(abfss?|wasbs?|az)://[\w$-]+@).*://[^/]*@|^https?://.*\?|://.*\?.*=", re.DOTALL)
_ODD_SPACES = "\u00a0\u2007\u202f\u200b"
# One that stands where YAML expects a space or nothing, and not within a value or a comment.
_MISPLACED_SPACE = re.compile(
    rf"^[^#\n]*?((^|[:,\[{{-]) *[{_ODD_SPACES}]|[{_ODD_SPACES}] *([:,\]}}#]|\r?$))", re.MULTILINE
)

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def load_config(source: ConfigSource, overrides: Iterable[str] = ()) -> Config:
    settings = settings_of(source, overrides)
    sweep = swept_values(settings.pop("sweep", None))
    if "points" in settings:
        raise InputError("points: unknown key. Did you mean sweep?")
    try:
        config = Config.model_validate(settings)
        if not sweep:
            return config
        points = tuple(map(Config.model_validate, points_of(settings, sweep, list(config.methods))))
    except ValidationError as error:
        raise explained(error) from None
    return config.changed(sweep=sweep, points=points)


def settings_of(source: ConfigSource, overrides: Iterable[str] = ()) -> dict[str, Any]:
    settings: dict[str, Any] = plain(source if isinstance(source, Mapping) else _read(Path(source).expanduser()))
    for path, value in map(_assignment, overrides):
        if path.startswith("sweep."):  # whose own keys have dots
            settings["sweep"] = swept_values(settings.get("sweep")) | {path.removeprefix("sweep."): value}
        else:
            set_key(settings, path, value)
    return settings


def values_set_by(assignments: Iterable[str]) -> dict[str, Any]:
    return dict(map(_assignment, assignments))


def explained(error: ValidationError) -> InputError:
    return InputError("\n".join(dict.fromkeys(_explain(detail) for detail in error.errors()[:12])))


def _read(path: Path) -> Mapping[str, Any]:
    try:
        # Opened so, a FIFO that nothing writes to is empty at once, and one that is being written is read.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
            if path.is_fifo():
                os.set_blocking(file.fileno(), True)
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}. `rgdask init images` prints one") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 1000} kB, the limit for a config. Name folders, not files")
    if not content and path.is_fifo():
        raise InputError(f"{path} is a FIFO that nothing writes to, not a regular file")
    _check_spaces(content.decode(json.detect_encoding(content), "replace"), str(path))
    settings = _parse(content, str(path))
    if not isinstance(settings, Mapping):
        raise InputError(f"{path} should hold keys and values. `rgdask init images` prints an example")
    return settings


def _check_spaces(text: str, origin: str) -> None:
    if found := _MISPLACED_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise InputError(f"{origin}, line {line}: a no-break space, as pasting leaves. Type an ordinary space there")


def _check_expansion(root: Node | None) -> None:
    """Before the values are built: aliases and merge keys can multiply a few lines beyond any memory."""
    pending = [(root, 0)]
    for _ in range(2 * MOST_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > 2 * _MOST_DEPTH:
            break
        if isinstance(node, MappingNode):
            pending += [(inner, depth + 1) for pair in node.value for inner in pair]
        elif isinstance(node, SequenceNode):
            pending += [(inner, depth + 1) for inner in node.value]
    raise InputError(_TOO_LARGE)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        _check_expansion(YAML(typ="safe", pure=True).compose(text))
        return YAML(typ="safe", pure=True).load(text)
    except InputError:
        raise
    except Exception as error:  # odd tags and keys raise Python's own errors
        # The library's own text quotes lines and values, which may hold secrets.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
        if isinstance(error, DuplicateKeyError):
            problem = problem.split(" with value")[0] + ". Keep one"
        elif "'\\t'" in problem:
            problem = "a tab is used. Indent with spaces"
        elif hasattr(error, "encoding"):
            problem += ". Save the file as UTF-8"
        raise InputError(f"{origin}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}") from None


def plain(settings: Any) -> Any:
    """A copy in built-in types, refused if it is too large (as aliases can make it) or holds credentials."""
    left = MOST_VALUES

    def copy(value: Any, path: tuple[str, ...]) -> Any:
        nonlocal left
        left -= 1
        if left < 0 or len(path) > _MOST_DEPTH:
            raise InputError(_TOO_LARGE)
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Mapping):
            return {str(key): copy(inner, (*path, str(key))) for key, inner in value.items()}
        if isinstance(value, list | tuple | range):
            return [copy(inner, (*path, "")) for inner in value]
        if isinstance(value, int) and value.bit_length() > 256:
            raise InputError(f"{'.'.join(filter(None, path))}: the number is too large")
        if isinstance(value, str) and "jobqueue" not in path and _CREDENTIAL_IN_URL.search(value):
            raise InputError(
                f"{'.'.join(filter(None, path))}: the URL holds a user name, password or token, which would be stored "
                "with the result. Put credentials in the environment instead"
            )
        return str(value) if isinstance(value, os.PathLike) or hasattr(value, "isoformat") else value

    return copy(settings, ())


def _assignment(override: str) -> tuple[str, Any]:
    path, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {path}: write it as key.path=value")
    _check_spaces(f"{path}: {text}", f"--set {path}")
    key = path.strip().rpartition(".")[2]
    # A path is taken as typed: " #", ": " and a leading "*" or "0" mean something else to YAML.
    is_path = key in _PATHS and not re.fullmatch(r"\[.*\]|\".*\"|'.*'|null|", text)
    return path.strip(), plain({key: text if is_path else _parse(text, f"--set {path}")})[key]


def _keys() -> Iterable[str]:
    sections: dict[str, list[Any]] = {"corpus": list(KINDS.values()), "filter": list(FILTERS.ours.values())}
    for name, field in Config.model_fields.items():
        yield from [name] * (name != "points")
        for inner in (field.annotation, *get_args(field.annotation), *sections.get(name, [])):
            if isinstance(inner, type) and issubclass(inner, BaseModel) and name != "methods":
                yield from (f"{name}.{key}" for key in inner.model_fields)
    yield "filter.kind"


def _nearest_key(path: str) -> str:
    keys = list(_keys())
    section, _, name = path.lower().rpartition(".")
    misplaced = [key for key in keys if key.rpartition(".")[2] == name]
    siblings = [key for key in keys if key.rpartition(".")[0] == section]
    return get_close_matches(path.lower(), misplaced or siblings or keys, n=1, cutoff=0)[0]


def _explain(detail: ErrorDetails) -> str:
    path = ".".join(part for part in detail["loc"] if isinstance(part, str))
    message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if detail["type"] == "extra_forbidden":
        return f"{path}: unknown key. Did you mean {_nearest_key(path)}?"
    if detail["type"] == "missing":
        return f"{path}: a value is missing, and is required"
    if detail["type"] == "model_type":
        return f"{path}: should be a section of keys, such as {_nearest_key(path + '.?')}"
    if not path or message.startswith(f"{path}."):  # it names its own key
        return message
    if path.endswith(("methods", "measures", "filter")):  # the message says which of them it is about
        return f"{path}: {message}"
    return f"{path}: {message}; got {detail['input']!r:.60}"
