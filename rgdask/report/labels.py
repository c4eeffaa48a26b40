"""How the parts of a result are named in words, and told apart in figures."""

import re
from typing import Any

import numpy as np
import xarray as xr

from rgdask.config.experiments import EXPERIMENTS
from rgdask.errors import printable
from rgdask.filters import FILTERS
from rgdask.methods import METHODS, Method
from rgdask.methods.pca import Raw
from rgdask.results.opening import config_in, kind_in, methods_in

MEASURE = {name: experiment.main_measure.name for name, experiment in EXPERIMENTS.items()}
EXTENT = {name: experiment.axis for name, experiment in EXPERIMENTS.items()}
# For methods under a name of the user's: Tol's muted colours, beside Okabe and Ito's for ours.
_SPARE_COLOURS = ["#332288", "#AA4499", "#117733", "#999933", "#882255", "#44AA99", "#CC6677", "#DDCC77"]
_SPARE_STYLES = list(zip(_SPARE_COLOURS, "*phd8H1x", strict=True))
_SETTINGS = {
    "corpus.limit": "items studied",
    "corpus.test": "share held out",
    "corpus.flat": "flat regions",
    "corpus.normalize": "scaling of each item",
    "corpus.crop": "side of the crop (pixels)",
    "corpus.linear": "sRGB's curve undone",
    "corpus.log": "logarithm taken",
    "corpus.floor": "floor (share of the mean intensity)",
    "corpus.rate": "sample rate (Hz)",
    "corpus.segment": "length of a segment (s)",
    "filter.kind": "filter",
    "filter.band": "passband (π radians per pixel)",
    "filter.edge": "width of the filter's edge (octaves)",
    "filter.frequency": "centre frequency (Hz)",
    "patches.samples": "patches of each item",
    "patches.bands": "bands in a patch",
    "pairs.samples": "pairs behind an estimate",
    "pairs.neighbors": "nearest neighbours k",
    "pairs.across": "pairs across bands",
    "ica.algorithm": "ICA's algorithm",
    "ica.contrast": "FastICA's contrast",
    "ica.samples": "vectors in ICA's fit",
    "fit": "scope of the fit",
    "p": "exponent p",
    "n_components": "components",
    "max_iter": "most minibatches",
    "max_layers": "most layers",
    "max_samples": "vectors in the fit",
    "random_state": "seed",
}


def experiments_in(result: xr.DataTree) -> list[str]:
    return [name for name in EXPERIMENTS if name in result.children]


def studies_in(result: xr.DataTree) -> list[str]:
    """The experiments that go by a size or a lag."""
    return [name for name in experiments_in(result) if not EXPERIMENTS[name].is_across]


def title_of(study: str) -> str:
    return "Pairs across bands" if EXPERIMENTS[study].is_across else study.capitalize()


def label_of(values: xr.Dataset | xr.DataArray, role: str) -> str | None:
    """Return the label of the result's pca, ica or rg, whatever the config named it; None if it has none."""
    roles = values.coords.get("transform_role", values["transform"]).values.tolist()
    return str(values["transform"].values[roles.index(role)]) if role in roles else None


def baselines_in(values: xr.Dataset | xr.DataArray) -> list[str]:
    """Return the labels of the methods that gains are over, and that have no gain themselves."""
    return [label for role in ("raw", "pca") if (label := label_of(values, role))]


def unit_noun(result: xr.DataTree) -> str:
    """Return, in the plural, what intervals and tests take to be independent."""
    unit, corpus = config_in(result)["corpus"].get("unit"), result["corpus"].dataset
    if unit and unit.lower() not in ("item", "file", "group"):
        return f"values of {unit}"
    if unit:
        return f"{item_noun(result) if unit.lower() == 'item' else unit.lower()}s"
    is_position = "origin" in corpus.coords and str(corpus["origin"].values.flat[0]).rpartition("#")[2].isdigit()
    return "items of the array" if is_position else "files"


def setting_label(key: str) -> str:
    """Return a config's key in words, with its units."""
    *path, name = key.split(".")
    if path[:1] == ["methods"]:
        return f"{_SETTINGS.get(name, name.replace('_', ' '))} of {method_label('.'.join(path[1:]))}"
    return _SETTINGS.get(key, name.replace("_", " "))


def setting_value_label(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return f"{value:g}" if isinstance(value, float) else str(value)


def p_label(p_value: float) -> str:
    if np.isnan(p_value):
        return "n/a"
    # Rounded down, so that a p under 0.05 never reads as 0.050.
    return "< 0.001" if p_value < 0.001 else f"{np.floor(1000 * p_value) / 1000:.3f}"


def group_label(group: str) -> str:
    return group or "(top folder)"


def as_typed(text: object) -> str:
    """For matplotlib, which takes what stands between dollar signs for mathematics, and hides a leading _."""
    return re.sub("^_", " _", printable(str(text))).replace("$", r"\$")


def telling_extent(measures: xr.Dataset, study: str) -> Any:
    """The one size or lag that a selection shows: the largest size, or the shortest lag, that has an estimate."""
    values, axis = measures[MEASURE[study]], EXTENT[study]
    measured = np.flatnonzero(values.notnull().any([dim for dim in values.dims if dim != axis]).values)
    return values[axis].values.tolist()[measured[0 if EXPERIMENTS[study].is_pair else -1] if len(measured) else 0]


def further_measures(measures: xr.Dataset) -> list[str]:
    return str(measures.attrs.get("further_measures", "")).split()


def extent_label(result: xr.DataTree, study: str, extent: int) -> str:
    kind = kind_in(result)
    if "corpus.rate" in config_in(result).get("sweep", {}):
        return f"{extent} {kind.unit}"
    if EXPERIMENTS[study].is_pair:  # a pyramid's bands each have their own step
        return f"{extent} step{'s' * int(extent != 1)}" if "scale" in result[study].coords else kind.lag_label(extent)
    return kind.size_label(extent)


def item_noun(result: xr.DataTree) -> str:
    return kind_in(result).noun


def filter_label(result: xr.DataTree) -> str:
    """A result stores these words, since its filter may be a user's. Format 1 had only ours."""
    settings = config_in(result)["filter"]
    return str(result.attrs.get("filter") or FILTERS.ours[settings.pop("kind")](**settings).describe())


def quantity_label(name: str) -> str:
    if name.endswith("_own"):
        return f"own-fit {quantity_label(name.removesuffix('_own'))}"
    return {"delta_i": "ΔI", "mi": "MI left", "log_likelihood": "likelihood"}.get(name, name)


def method_classes(result: xr.DataTree) -> dict[str, type[Method]]:
    """Return the class of each method by its label. A user's counts as `Method`, since it may not be importable."""
    return {label: METHODS.ours.get(entry["method"], Method) for label, entry in methods_in(result).items()}


def method_label(method: str) -> str:
    return method.upper() if method in METHODS.ours and method != "mixture" else method


def style_of(result: xr.DataTree, method: str) -> tuple[str, str]:
    """A colour, and a marker for print in grey."""
    styles = {name: cls.style for name, cls in (METHODS.ours | {"raw": Raw}).items() if cls.style}
    others = [name for name in result[experiments_in(result)[0]].dataset["transform"].values if name not in styles]
    return styles[method] if method in styles else _SPARE_STYLES[others.index(method) % len(_SPARE_STYLES)]


def bits(value: Any, interval: Any = np.nan, sign: str = "") -> str:
    if np.isnan(value):
        return "n/a"
    return f"{float(value):{sign}z.3f}" + ("" if np.isnan(interval) else f" ± {float(interval):.3f}")
