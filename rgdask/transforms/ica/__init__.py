"""Independent component analysis of whitened (component, vector) arrays."""

from dataclasses import dataclass

import numpy as np

from rgdask.errors import InputError
from rgdask.transforms.ica.contrasts import CONTRASTS
from rgdask.transforms.ica.fastica import deflation, symmetric
from rgdask.transforms.ica.infomax import infomax
from rgdask.transforms.ica.jade import jade
from rgdask.transforms.ica.radical import radical

ALGORITHMS = ("fastica", "radical", "infomax", "jade")
MOST_COMPONENTS = {"jade": 64, "radical": 16}


@dataclass(frozen=True)
class Search:
    algorithm: str = "fastica"
    contrast: str = "exp"
    deflation: bool = False

    def check(self, d: int) -> None:
        if self.algorithm not in ALGORITHMS:
            raise InputError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {self.algorithm!r}")
        if self.contrast not in CONTRASTS:
            raise InputError(f"contrast must be one of {', '.join(CONTRASTS)}, not {self.contrast!r}")
        if d > MOST_COMPONENTS.get(self.algorithm, d):
            raise InputError(
                f"the ICA algorithm {self.algorithm} takes at most {MOST_COMPONENTS[self.algorithm]} "
                f"components, not {d}. Use fastica, or fewer components"
            )


def unmix(z: np.ndarray, search: Search, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """The matrix that takes `z` to sources of unit variance, and whether the search converged."""
    search.check(len(z))
    if len(z) == 1:
        return np.eye(1), True
    if search.algorithm == "fastica":
        return (deflation if search.deflation else symmetric)(z, CONTRASTS.index(search.contrast), rng)
    return {"radical": radical, "infomax": infomax, "jade": jade}[search.algorithm](z, rng)
