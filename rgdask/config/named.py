"""Methods, filters and measures as a config names them: by a word, or by a mapping with their settings."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from rgdask.errors import listed
from rgdask.measures import MEASURES, Measure
from rgdask.methods import METHODS, Method
from rgdask.settings import MOST_LISTED, Registry, Settings

_NAME = re.compile(r"[^\W_][\w+-]{0,39}")  # it becomes a folder's name, and a label in a figure
TAKEN_VARIABLES = (
    "delta_i|mi|log_likelihood|held_out|band|other_band|scale|orientation|frequency|channel|"
    "mi_gaussian|gain|reason|converged|redundant|n_vectors|n_usable|n_items|excluded|item|group|origin|rms|file|"
    "start_s|transform|lag|patch_size|worse_than_.*|.*_(se|own|pooled|interval|ms)"
)


def _entries(value: object) -> list[object]:
    entries = list(value) if isinstance(value, list | tuple) else [value]
    if len(entries) > MOST_LISTED:
        raise ValueError(f"should list at most {MOST_LISTED}")
    return entries


def _split(registry: Registry[Any], key: str, entry: object) -> tuple[Any, object, dict[str, Any]]:
    """The class, the name that it was given by, and the other keys."""
    settings = dict(entry) if isinstance(entry, Mapping) else {key: entry}
    if key not in settings:
        raise ValueError(f"a mapping needs the key `{key}`, as in {{{key}: NAME, SETTING: VALUE}}")
    if isinstance(given := settings.pop(key), registry.base):  # from Python
        return type(given), type(given), {name: getattr(given, name) for name in given.model_fields_set} | settings
    return registry.find(given), given, settings


def _check_known(cls: type[Settings], settings: Mapping[str, Any], more: tuple[str, ...] = ()) -> None:
    known = [*cls.model_fields, *more]
    for name in settings.keys() - set(known):
        nearest = "".join(f" Did you mean {word}?" for word in get_close_matches(name, known, 1))
        raise ValueError(f"{cls.__name__} has no setting {name}.{nearest} It takes {listed(known) or 'none'}")


def method_from(entry: object) -> tuple[str, Method]:
    cls, given, settings = _split(METHODS, "method", entry)
    name = settings.pop("name", None)
    cls = cls.variant(settings)
    _check_known(cls, settings, ("name",))
    ours = METHODS.name_of(cls) if cls in METHODS.ours.values() else None
    if name is None:
        name = ours or (given.strip() if isinstance(given, str) and ":" not in given else cls.__name__)
    if not _NAME.fullmatch(name := str(name)):
        raise ValueError(
            f"the name {name!r} should be at most 40 letters, digits, _, + or -, and begin with neither sign"
        )
    if name.lower() in ("raw", *METHODS.ours) and name != ours:
        raise ValueError(f"the name {name!r} is that of another method. Give this one a `name`")
    return name, cls(**settings)


def methods_from(value: object) -> dict[str, Method]:
    methods: dict[str, Method] = {}
    for name, method in map(method_from, _entries(value)):
        if methods.get(name) != method and name.lower() in map(str.lower, methods):
            raise ValueError(f"two methods are named {name}. Give each a `name` of its own")
        methods[name] = method
    if not methods:
        raise ValueError("should list at least one method")
    return methods


def measures_from(value: object) -> list[Measure]:
    measures: list[Measure] = []
    for entry in [] if value is None else _entries(value):
        cls, _, settings = _split(MEASURES, "measure", entry)
        _check_known(cls, settings)
        name = getattr(cls, "name", "")
        if not (name.isidentifier() and hasattr(cls, "long_name")):
            raise ValueError(f"{cls.__name__} needs a `name`, such as 'kurtosis', and a `long_name`")
        if re.fullmatch(TAKEN_VARIABLES, name) or name in [own.name for own in measures]:
            raise ValueError(f"the result has another use for the name {name}")
        measures.append(cls(**settings))
    return measures


def described(registry: Registry[Any], key: str, thing: Settings) -> dict[str, Any]:
    """As a config would give it, with every setting that the user chose."""
    return {key: registry.name_of(type(thing)), **thing.model_dump(mode="json", include=thing.model_fields_set)}


def described_method(name: str, method: Method) -> dict[str, Any] | str:
    entry = described(METHODS, "method", method)
    return name if entry == {"method": name} else entry | {"name": name}
