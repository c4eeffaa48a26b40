"""Small summaries of a fit's sample that show whether RG suits the data. The report draws them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgdask import costs
from rgdask.methods import radial
from rgdask.methods.base import Method, Sample, Sampled, Statistic, joined
from rgdask.methods.frame import Frame
from rgdask.methods.holdout import thinned
from rgdask.methods.ica import ICA, sources_of
from rgdask.methods.model import Finished
from rgdask.methods.rg import RG, Radii
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import kernel, stream

_VECTORS_FOR_A_LEVEL = 4096
_COARSER = 8
_MOST_VALUES = 2**21
RADIUS_EDGES = np.exp(radial.LOG_EDGES[::_COARSER])
VALUE_EDGES = np.linspace(-8, 8, 82)
JOINT_EDGES = np.linspace(-4, 4, 42)
SIGNALS = ["raw", "pca", "rg"]
COPIES = ["data", "sphericalised", "factorialised"]
PROJECTIONS = 200


@dataclass(frozen=True)
class Diagnosis(Finished):
    summaries: dict[str, np.ndarray]


@dataclass(frozen=True)
class Levels(Statistic):
    """For each vector of a sample, the RMS radius of the tile that it came from."""

    sample: Sample

    def of(self, vectors: Vectors, frame: Frame) -> list[np.ndarray]:
        if not len(picked := self.sample.picked(vectors, frame)):
            return []
        size = vectors.signal[0].size // vectors.tiles
        few = vectors.pick(slice(None, None, -(-len(vectors) // (_VECTORS_FOR_A_LEVEL * vectors.tiles))))
        squares = [radial.squared_radii(frame.whiten_in_place(batch)) for batch in few.batches(frame.mean)]
        total, count = (np.bincount(few.positions // size, own, vectors.tiles) for own in (np.hstack(squares), None))
        levels = np.sqrt(np.divide(total, count, out=np.ones(len(total)), where=total > 0))
        return [levels[None, picked.positions // size].astype(np.float32)]


class Diagnostics(Sampled):
    """Fitted like a method, in the passes of the others."""

    rg: RG
    ica: ICA | None = None
    joint: bool = False  # the joint histogram of a pair, in place of kurtoses
    pooled: bool = False

    @property
    def sample(self) -> Sample:
        """ICA's, which is drawn anyway, or else no more than is looked at."""
        return super().sample if self.ica or self.joint else replace(super().sample, most_values=_MOST_VALUES)

    def needs(self) -> Sequence[Statistic | Method]:
        return [Radii(), self.sample, Levels(self.sample), self.rg, *filter(None, [self.ica])]

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        looked_at = np.minimum(vectors, min(self.sample.size(d), _MOST_VALUES // d)).sum()
        return float(len(vectors) * costs.DIAGNOSE_A_FIT + looked_at * (0 if self.joint else costs.PROJECT_A_VECTOR))

    def update(self, frame: Frame, state: None, *sums: Any) -> Diagnosis:
        counts, sample, levels, rg, *ica = sums
        if not sample:
            return Diagnosis({})
        z, step = frame.dithered(thinned(joined(sample), _MOST_VALUES)), rg.steps[-1]
        mixing = frame.pca.mixing[frame.kept]
        signals = [mixing / np.linalg.norm(mixing, axis=1, keepdims=True) @ z, z, step.forward(z)[0]]
        summaries = {
            "radial_counts": counts.reshape(-1, _COARSER).sum(axis=1, dtype=float),
            "g": step.g(RADIUS_EDGES[:-1]),
            "marginal_density": np.array([_counts(values) / values.size for values in signals]) / np.diff(VALUE_EDGES),
        }
        if self.joint:
            return Diagnosis(summaries | {"joint_counts": np.array([_joint_counts(values) for values in signals])})
        sources = sources_of(ica[0], frame, z) if ica else z
        if self.pooled:  # differences in level between items would pass for a shared variance within each
            sources = sources / joined(levels)[:, :: -(-sample[0].size // _MOST_VALUES)]
        return Diagnosis(summaries | {"kurtosis": _kurtoses(sources, stream(self.random_state, "projections"))})


@kernel(inline="always")
def _bin(value: float, edges: np.ndarray) -> int:
    """Among even edges. The first and the last bin hold all that lies outside them."""
    place = (value - edges[0]) * ((len(edges) - 1) / (edges[-1] - edges[0])) + 1
    return int(min(place, len(edges))) if place > 0 else 0


@kernel()
def _counts(values: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(VALUE_EDGES) + 1, np.int64)
    for value in values.ravel():
        counts[_bin(value, VALUE_EDGES)] += 1
    return counts[1:-1]


def _joint_counts(pair: np.ndarray) -> np.ndarray:
    # In units that are the deviation for a Gaussian; the real one would put sparse signals in one bin.
    rank = int(0.9 * (pair.shape[1] - 1))
    scale = np.partition(np.abs(pair), rank)[:, [rank]] / 1.645
    return np.asarray(_counts_of_pairs(*pair / np.where(scale > 0, scale, 1)), float)


@kernel()
def _counts_of_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(JOINT_EDGES) + 1, len(JOINT_EDGES) + 1), np.int64)
    for at in range(len(first)):
        counts[_bin(first[at], JOINT_EDGES), _bin(second[at], JOINT_EDGES)] += 1
    return counts[1:-1, 1:-1]


def _kurtoses(sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of random projections of the data, of its radii in random directions, and of its shuffled components."""
    directions = rng.standard_normal(sources.shape, np.float32)
    spherical = directions * (radial.radii(sources) / radial.radii(directions)).astype(np.float32)
    axes = rng.standard_normal((PROJECTIONS, len(sources)), np.float32)
    pieces = min(20, 1 + sources.shape[1] // 1024)  # so that the projections stay in the cache

    def kurtosis(copy: np.ndarray) -> np.ndarray:
        squares = (np.square(some @ copy) for some in np.array_split(axes, pieces))
        return np.concatenate([np.square(part).mean(axis=1) / part.mean(axis=1) ** 2 for part in squares])

    return np.array([kurtosis(copy) for copy in (sources, spherical, rng.permuted(sources, axis=1))], float)
