"""A result's variables, each declared once. Measures and kinds of corpus declare their own."""

from typing import Any, NamedTuple

from rgdask.storage.stores import Variable, variable

EXTENT = "(extent)"  # stands for the experiment's axis: patch_size or lag


class Declaration(NamedTuple):
    dims: list[str]
    meaning: str
    units: str = "1"


DECLARED = {
    "item": Declaration(["item"], "path below the source folder"),
    "group": Declaration(["item"], "first subfolder"),
    "origin": Declaration(["item"], "what the item is, or is a part of"),
    "rms": Declaration(["item"], "root mean square after the filter, before normalising"),
    "floored": Declaration(["item"], "share of live pixels that the floor raised"),
    "missing": Declaration(["item"], "share of values that are NaN or infinite"),
    "clipped": Declaration(["item"], "share of values that pile up at the end of their range"),
    "cause": Declaration(["file"], "why the file could not be read"),
    "n_vectors": Declaration(["item", EXTENT], "vectors used"),
    "excluded": Declaration(["item", EXTENT], "share of vectors left out as flat"),
    "reason": Declaration(["item", EXTENT], "why the estimate is NaN"),
    "redundant": Declaration(["item", EXTENT], "columns that the others determine, which are left out"),
    "converged": Declaration(["item", EXTENT, "transform"], "whether the fit converged"),
    "reason_pooled": Declaration([EXTENT], "why the pooled estimate is NaN"),
    "radial_counts": Declaration(["fit", EXTENT, "radius"], "whitened vectors by radius, up to the next"),
    "g": Declaration(["fit", EXTENT, "radius"], "radius after RG"),
    "marginal_density": Declaration(["fit", EXTENT, "signal", "value"], "density of the standardised components"),
    "joint_counts": Declaration(["fit", EXTENT, "signal", "first", "second"], "pairs of the fit's sample"),
    "kurtosis": Declaration(["fit", EXTENT, "copy", "projection"], "kurtosis of a random projection"),
    "tasks": Declaration(["stage"], "tasks of the run that finished the result"),
    "seconds": Declaration(["stage"], "time from first to last task", "s"),
    "core_seconds": Declaration(["stage"], "summed time of the tasks", "s"),
    "peak_memory": Declaration(["stage"], "largest resident memory of a worker", "bytes"),
}


def declared(axis: str = EXTENT, /, **values: Any) -> dict[str, Variable]:
    """These values, with their dimensions and meanings."""
    return {
        name: variable([axis if dim == EXTENT else dim for dim in dims], own, meaning, units)
        for name, own in values.items()
        for dims, meaning, units in [DECLARED[name]]
    }
