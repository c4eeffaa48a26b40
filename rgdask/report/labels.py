"""How the parts of a result are named in words, and told apart in figures."""

import re
from typing import Any

import numpy as np
import xarray as xr

from rgdask.config.experiments import EXPERIMENTS
from rgdask.errors import printable
from rgdask.filters import FILTERS
from rgdask.methods import METHODS
from rgdask.methods.pca import Raw
from rgdask.results.opening import config_in, kind_in

MEASURE = {name: experiment.main_measure.name for name, experiment in EXPERIMENTS.items()}
EXTENT = {name: experiment.axis for name, experiment in EXPERIMENTS.items()}
# For methods under a name of the user's: Tol's muted colours, beside Okabe and Ito's for ours.
_SPARE_COLOURS = ["#332288", "#AA4499", "#117733", "#999933", "#882255", "#44AA99", "#CC6677", "#DDCC77"]
_SPARE_STYLES = list(zip(_SPARE_COLOURS, "*phd8H1x", strict=True))


def experiments_in(result: xr.DataTree) -> list[str]:
    return [name for name in EXPERIMENTS if name in result.children]


def studies_in(result: xr.DataTree) -> list[str]:
    """The experiments that go by a size or a lag."""
    return [name for name in experiments_in(result) if not EXPERIMENTS[name].is_across]


def title_of(study: str) -> str:
    return "Pairs across bands" if EXPERIMENTS[study].is_across else study.capitalize()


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
    return {"delta_i": "ΔI", "mi": "MI left", "log_likelihood": "likelihood"}.get(name, name)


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
