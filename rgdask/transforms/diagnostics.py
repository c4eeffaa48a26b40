"""Small summaries of a fit's sample that show whether RG suits the data. The report draws them."""

import numpy as np

from rgdask.numerics import stream
from rgdask.transforms import radial
from rgdask.transforms.holdout import thinned
from rgdask.transforms.methods import Evidence
from rgdask.transforms.model import Model
from rgdask.transforms.whitening import Sphering

_COARSER = 8
_MOST_VALUES = 2**21
RADIUS_EDGES = np.exp(radial.log_radius_at(np.arange(0, radial.BINS + 1, _COARSER)))
VALUE_EDGES = np.linspace(-8, 8, 82)
JOINT_EDGES = np.linspace(-4, 4, 42)
SIGNALS = ["raw", "pca", "rg"]
COPIES = ["data", "sphericalised", "factorialised"]
PROJECTIONS = 200


def diagnose(
    sphering: Sphering, evidence: Evidence, rg: Model, ica: Model | None, pair: bool, shared: bool, seed: int
) -> dict[str, np.ndarray]:
    z = thinned(evidence.sample, _MOST_VALUES)
    mixing = rg.without_redundant(sphering.pca.mixing)
    raw = mixing / np.linalg.norm(mixing, axis=1, keepdims=True) @ z
    step = rg.steps[-1]
    assert isinstance(step, radial.Radial)
    signals = [raw, z, step.forward(z)[0]]
    summaries = {
        "radial_counts": evidence.radial_counts.reshape(-1, _COARSER).sum(axis=1),
        "g": step.g(RADIUS_EDGES[:-1]),
        "marginal_density": np.array([_counts(values) / values.size for values in signals]) / np.diff(VALUE_EDGES),
    }
    if pair:
        return summaries | {"joint_counts": np.array([_joint_counts(values) for values in signals])}
    sources = z if ica is None else ica.steps[0].forward(sphering.pca.mixing)[0].astype(np.float32) @ z
    if shared:  # differences in level between items would pass for a shared variance within each
        sources = sources / np.concatenate(evidence.levels)[:: -(-evidence.sample.size // _MOST_VALUES)]
    return summaries | {"kurtosis": _kurtoses(sources, stream(seed, "projections"))}


def _counts(values: np.ndarray) -> np.ndarray:
    return np.histogram(values, len(VALUE_EDGES) - 1, (VALUE_EDGES[0], VALUE_EDGES[-1]))[0]


def _joint_counts(pair: np.ndarray) -> np.ndarray:
    # In units that are the deviation for a Gaussian; the real one would put sparse signals in one bin.
    scale = np.quantile(np.abs(pair), 0.9, axis=1, keepdims=True) / 1.645
    first, second = pair / np.where(scale > 0, scale, 1)
    return np.histogram2d(first, second, JOINT_EDGES)[0]


def _kurtoses(sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of random projections of the data, of its radii in random directions, and of its shuffled components."""
    directions = rng.standard_normal(sources.shape, np.float32)
    spherical = directions * (radial.radii(sources) / radial.radii(directions)).astype(np.float32)
    axes = rng.standard_normal((PROJECTIONS, len(sources)), np.float32)

    def kurtosis(copy: np.ndarray) -> np.ndarray:
        squares = (np.square(some @ copy) for some in np.array_split(axes, 20))
        return np.concatenate([np.square(part).mean(axis=1) / part.mean(axis=1) ** 2 for part in squares])

    return np.array([kurtosis(copy) for copy in (sources, spherical, rng.permuted(sources, axis=1))], float)
