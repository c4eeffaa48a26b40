"""A sweep: one config with every combination of some of its settings."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import product
from typing import Any

from rgdask.config.named import method_from
from rgdask.errors import InputError, listed

MOST_POINTS = 256
_NOT_SWEPT = {
    "is a dimension of every result already": ("patches.sizes", "pairs.lags", "methods"),
    "is not a setting of the analysis": (
        *("output", "cluster", "sweep", "model", "corpus.kind", "corpus.source", "corpus.store", "corpus.variable"),
        *("corpus.unreadable", "corpus.metadata", "corpus.group_by", "corpus.unit"),
    ),
    "is a whole section. Name one of its keys": ("corpus", "filter", "patches", "pairs", "ica"),
}


def swept_values(sweep: Any, path: str = "") -> dict[str, list[Any]]:
    """By key. The keys may be written with dots, or nested."""
    if isinstance(sweep, Mapping):
        return {
            key: own
            for name, inner in sweep.items()
            for key, own in swept_values(inner, f"{path}.{name}".lstrip(".")).items()
        }
    if not path and sweep is None:
        return {}
    if not path:
        raise InputError("sweep: should give each key its values, as in {corpus.log: [true, false]}")
    section = path.partition(".")[0]
    for cause, keys in _NOT_SWEPT.items():
        if (section if section in ("cluster", "sweep") else path) in keys:
            raise InputError(f"sweep: {path} {cause}")
    if section == "methods" and path.endswith((".name", ".method")):
        raise InputError(f"sweep: {path} is not a setting of a method. To compare methods, list each in `methods`")
    values = sweep if isinstance(sweep, list) else [sweep]
    if not values or len(set(map(repr, values))) < len(values):
        raise InputError(f"sweep: {path} should list one value or more, and each once")
    return {path: values}


def points_of(settings: dict[str, Any], sweep: dict[str, list[Any]], methods: list[str]) -> Iterator[dict[str, Any]]:
    """The settings of each. `methods` are the names of the study's."""
    if (count := math.prod(map(len, sweep.values()))) > MOST_POINTS:
        raise InputError(f"sweep: it has {count:,} combinations, and the limit is {MOST_POINTS}")
    for values in product(*sweep.values()):
        point: dict[str, Any] = deepcopy(settings) | {"sweep": {}}
        for path, value in zip(sweep, values, strict=True):
            if path.startswith("methods."):
                point["methods"] = _with_setting(point.get("methods", methods), path, value)
            else:
                set_key(point, path, value)
        yield point


def set_key(settings: dict[str, Any], path: str, value: Any) -> None:
    *sections, key = path.strip().split(".")
    for section in sections:
        if not isinstance(held := settings.get(section), dict):
            settings[section] = {"kind": held} if section == "filter" and held is not None else {}
        settings = settings[section]
    settings[key] = value


def _with_setting(methods: Any, path: str, value: Any) -> list[Any]:
    entries = {method_from(entry)[0]: entry for entry in (methods if isinstance(methods, list) else [methods])}
    name, _, key = path.removeprefix("methods.").rpartition(".")
    if name not in entries:
        raise InputError(
            f"sweep: write a method's setting as methods.NAME.SETTING, where NAME is one of {listed(entries)}"
        )
    entry = entries[name] if isinstance(entries[name], Mapping) else {"method": entries[name]}
    return list((entries | {name: {**entry, key: value}}).values())
