"""Small summaries of a fit's sample that show whether RG suits the data. The report draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdask.methods import radial
from rgdask.methods.base import Method, Sample, Sampled, Statistic, joined
from rgdask.methods.frame import Frame
from rgdask.methods.holdout import thinned
from rgdask.methods.ica import ICA, sources_of
from rgdask.methods.model import Finished
from rgdask.methods.rg import RG, Radii
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import stream

_VECTORS_FOR_A_LEVEL = 4096
_COARSER = 8
_MOST_VALUES = 2**21
RADIUS_EDGES = np.exp(radial.log_radius_at(np.arange(0, radial.BINS + 1, _COARSER)))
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

    def needs(self) -> Sequence[Statistic | Method]:
        return [Radii(), self.sample, Levels(self.sample), self.rg, *filter(None, [self.ica])]

    def update(self, frame: Frame, state: None, *sums: Any) -> Diagnosis:
        counts, sample, levels, rg, *ica = sums
        if not sample:
            return Diagnosis({})
        z, step = thinned(joined(sample), _MOST_VALUES), rg.steps[-1]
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


def _counts(values: np.ndarray) -> np.ndarray:
    return np.histogram(values, len(VALUE_EDGES) - 1, (VALUE_EDGES[0], VALUE_EDGES[-1]))[0]


def _joint_counts(pair: np.ndarray) -> np.ndarray:
    # In units that are the deviation for a Gaussian; the real one would put sparse signals in one bin.
    scale = np.quantile(np.abs(pair), 0.9, axis=1, keepdims=True) / 1.645
    first, second = pair / np.where(scale > 0, scale, 1)
    count = len(JOINT_EDGES) - 1
    row, column = (
        ((own - JOINT_EDGES[0]) * (count / np.ptp(JOINT_EDGES)) + 1).clip(0, count + 1).astype(int)
        for own in (first, second)
    )
    return (
        np.bincount(row * (count + 2) + column, minlength=(count + 2) ** 2)
        .reshape(count + 2, -1)[1:-1, 1:-1]
        .astype(float)
    )


def _kurtoses(sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of random projections of the data, of its radii in random directions, and of its shuffled components."""
    directions = rng.standard_normal(sources.shape, np.float32)
    spherical = directions * (radial.radii(sources) / radial.radii(directions)).astype(np.float32)
    axes = rng.standard_normal((PROJECTIONS, len(sources)), np.float32)

    def kurtosis(copy: np.ndarray) -> np.ndarray:
        squares = (np.square(some @ copy) for some in np.array_split(axes, 20))
        return np.concatenate([np.square(part).mean(axis=1) / part.mean(axis=1) ** 2 for part in squares])

    return np.array([kurtosis(copy) for copy in (sources, spherical, rng.permuted(sources, axis=1))], float)
