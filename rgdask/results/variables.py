"""A result's variables, each declared once. Measures and kinds of corpus declare their own."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from rgdask.config.named import TAKEN_VARIABLES
from rgdask.storage.stores import Variable, variable

PLACE = "(place)"  # stands for an experiment's own dimensions, such as band and lag


class Declaration(NamedTuple):
    dims: list[str]
    meaning: str
    units: str = "1"


DECLARED = {
    "item": Declaration(["item"], "path below the source folder"),
    "group": Declaration(["item"], "the metadata's group, or else the first subfolder"),
    "origin": Declaration(["item"], "the unit of independence that the item is, or is a part of"),
    "rms": Declaration(["item"], "root mean square after the filter, before normalising"),
    "held_out": Declaration(["item"], "whether the item was kept out of the fit"),
    "floored": Declaration(["item"], "share of live pixels that the floor raised"),
    "missing": Declaration(["item"], "share of values that are NaN or infinite"),
    "clipped": Declaration(["item"], "share of values that pile up at the end of their range"),
    "scale": Declaration(["band"], "scale of the band, where 0 is the finest"),
    "orientation": Declaration(["band"], "orientation of the band, where 0 varies along rows"),
    "frequency": Declaration(["band"], "centre frequency of the band", "Hz"),
    "channel": Declaration(["band"], "channel that the band is of"),
    "cause": Declaration(["file"], "why the file could not be read"),
    "remark": Declaration(["entry"], "what is so of some items, rows or columns"),
    "about": Declaration(["entry"], "one of those"),
    "n_vectors": Declaration(["item", PLACE], "vectors that were measured"),
    "n_usable": Declaration(["item", PLACE], "vectors that are clear of flat and missing values"),
    "excluded": Declaration(["item", PLACE], "share of vectors left out as flat"),
    "reason": Declaration(["item", PLACE], "why the estimate is NaN"),
    "redundant": Declaration(["item", PLACE], "columns that the others determine, which are left out"),
    "converged": Declaration(["item", PLACE, "transform"], "whether the fit converged"),
    "reason_pooled": Declaration([PLACE], "why the pooled estimate is NaN"),
    "radial_counts": Declaration(["fit", PLACE, "radius"], "whitened vectors by radius, up to the next"),
    "g": Declaration(["fit", PLACE, "radius"], "radius after RG"),
    "marginal_density": Declaration(["fit", PLACE, "signal", "value"], "density of the standardised components"),
    "joint_counts": Declaration(["fit", PLACE, "signal", "first", "second"], "pairs of the fit's sample"),
    "kurtosis": Declaration(["fit", PLACE, "copy", "projection"], "kurtosis of a random projection"),
    "before": Declaration(["plane", "row", "column"], "a part of one item, filtered"),
    "after": Declaration(["plane", "row", "column"], "the same after RG in the ZCA basis, averaged over overlaps"),
    "log_density": Declaration(["row", "column"], "log density of the vectors there", "bits per component"),
    "first_rows": Declaration(["row", "feature"], "the first rows of one table, for the report to draw their sources"),
    "transform_role": Declaration(["transform"], "whether a method that the config renamed is the pca, ica or rg"),
    "tasks": Declaration(["stage"], "tasks of the run that finished the result"),
    "seconds": Declaration(["stage"], "time from first to last task", "s"),
    "core_seconds": Declaration(["stage"], "summed time of the tasks", "s"),
    "peak_memory": Declaration(["stage"], "largest resident memory of a worker", "bytes"),
}


def is_taken(name: str) -> bool:
    """Whether a result has, or a sweep may have, a use of its own for this name."""
    others = r"rows|columns|lossy|own_rate|step|fit|seed|quantity|(corpus|filter|patches|pairs|methods|ica|other)_.*"
    if name.startswith("metadata_"):
        return False
    return name in DECLARED or bool(re.fullmatch(f"{TAKEN_VARIABLES}|{others}", name))


def declared(place: Iterable[str] = (), /, **values: Any) -> dict[str, Variable]:
    """These values, with their dimensions and meanings."""
    return {
        name: variable([inner for dim in dims for inner in (place if dim == PLACE else [dim])], own, meaning, units)
        for name, own in values.items()
        for dims, meaning, units in [DECLARED[name]]
    }
