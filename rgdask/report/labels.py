"""How the parts of a result are named in words."""

import json
from typing import Any

import numpy as np
import xarray as xr

MEASURE = {"patches": "delta_i", "pairs": "mi"}


def config_in(result: xr.DataTree) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads(result.attrs["config"])
    return settings


def studies_in(result: xr.DataTree) -> list[str]:
    return [study for study in MEASURE if study in result.children]


def extent_label(result: xr.DataTree, study: str, extent: int) -> str:
    corpus = config_in(result)["corpus"]
    if corpus["kind"] == "sounds":
        return f"{1000 * extent / corpus['rate']:.2f} ms" if study == "pairs" else f"{extent} samples"
    if corpus["kind"] == "vectors":
        return f"{extent} features"
    return f"{extent} px" if study == "pairs" else f"{extent}×{extent}"


def item_noun(result: xr.DataTree) -> str:
    corpus = config_in(result)["corpus"]
    return (
        "segment"
        if corpus.get("segment")
        else {"images": "image", "sounds": "clip", "vectors": "array"}[corpus["kind"]]
    )


def method_label(method: str) -> str:
    return method if method == "raw" else method.upper()


def bits(value: Any, interval: Any = np.nan, sign: str = "") -> str:
    if np.isnan(value):
        return "n/a"
    return f"{float(value):{sign}z.3f}" + ("" if np.isnan(interval) else f" ± {float(interval):.3f}")
