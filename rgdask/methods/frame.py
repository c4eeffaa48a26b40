"""What the first pass finds, and every method starts from. It whitens exactly, however far apart the scales are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from rgdask.errors import InputError
from rgdask.methods.model import Density, Discarded, History, Linear, Model, Step
from rgdask.methods.redundancy import independent_columns
from rgdask.methods.rotations import nearest_rotation
from rgdask.methods.triangles import multiply_in_place
from rgdask.neighborhoods.moments import Moments
from rgdask.signals.dither import dither_noise

_SINGLE_PRECISION_ABOVE, _QUICK_ABOVE = 1e-10, 1e-6  # the least variance over the greatest
_NARROWEST_BULK = 1e-3  # of a column's deviation
_FAINTEST_DITHER = 1e-4  # its variance once whitened. Less moves a likelihood by under 0.0001 bits


@dataclass(frozen=True)
class Frame:
    """The mean and the covariance of the vectors, in the subspace that they span.

    Attributes
    ----------
    count
        The number of vectors.
    mean
        Of every column.
    covariance
        Of the columns that are not `redundant`. A method is given those alone, less their mean.
    """

    count: int
    mean: np.ndarray
    spread: float
    pca: Linear
    to_zca: np.ndarray  # the rotation back to the input's axes; none where the dimension was reduced
    single_precision: bool  # whether float32 is enough to apply the map
    redundant: Sequence[int] = ()
    discarded: Discarded | None = None
    deviations: np.ndarray | None = None  # as in `Model`, and so is the lattice
    lattice: np.ndarray | None = None

    @classmethod
    def of(cls, model: Model) -> "Frame":
        """The frame of a model that is fitted already. It whitens if that model's first step does."""
        turn = np.eye(model.components)
        frame = cls(0, model.mean, model.spread, model.linear, turn, model.single_precision, model.redundant)
        return replace(frame, lattice=model.lattice)

    @property
    def kept(self) -> np.ndarray:
        return np.delete(np.arange(len(self.mean)), list(self.redundant))

    @property
    def covariance(self) -> np.ndarray:
        mixing = self.pca.mixing[self.kept]
        return mixing @ mixing.T

    def model(
        self, *steps: Step, density: Density | None = None, converged: bool = True, history: History = ()
    ) -> Model:
        """The model that centres the vectors, drops any redundant columns, and then takes these steps.

        Parameters
        ----------
        steps
            Invertible maps, in order.
        density
            That of their output. By default it is the standard normal, and ΔI comes from the output's marginals.
            With a density of your own, ΔI comes from the likelihood.
        converged
            False is noted in the report.
        history
            For the report to draw: pairs of a step of the search, and the bits per component gained by then.
        """
        kept = self.kept
        selection = np.eye(len(self.mean))[kept]
        restoring = np.linalg.solve(self.pca.mixing[kept].T, self.pca.mixing.T).T if self.redundant else selection
        model = self._model(Linear(selection, restoring, 0.0)).then(*steps, density=density)
        return replace(model, converged=converged, history=history, discarded=None)

    def whitened(self, rotation: np.ndarray | None = None) -> Model:
        """The model that whitens by PCA, and then turns by a well-conditioned matrix."""
        return self._model(self.pca if rotation is None else self.pca.then(rotation))

    def _model(self, linear: Linear) -> Model:
        return Model(
            self.mean,
            self.spread,
            (linear,),
            single_precision=self.single_precision,
            redundant=self.redundant,
            discarded=self.discarded,
            deviations=self.deviations,
            lattice=self.lattice,
        )

    def dithered(self, whitened: np.ndarray) -> np.ndarray:
        """Return whitened vectors as they would be had their quantised columns been dithered.

        A table's linear map is fitted to its exact values. What follows could learn their lattice, so it gets these.
        """
        if self.lattice is None:
            return whitened
        return whitened + self.pca.forward(dither_noise(whitened, self.lattice))[0].astype(whitened.dtype)

    def whiten_in_place(self, centred: np.ndarray) -> np.ndarray:
        """In whichever basis is quickest, for callers that want only radii: a triangle is half the work."""
        if not 32 <= len(self.pca.matrix) == len(centred):
            return self.pca.forward(centred)[0]
        return multiply_in_place(self._triangles[centred.dtype.name], centred)

    @cached_property
    def _triangles(self) -> dict[str, np.ndarray]:
        triangle = np.ascontiguousarray(np.linalg.qr(self.pca.matrix, "r"))
        return {"float64": triangle, "float32": triangle.astype(np.float32)}


def fit_frame(moments: Moments, keep: int | None = None) -> Frame:
    """Whiten along the principal axes that the data spans, largest variance first; with `keep`, at most so many."""
    frame = _whitening(moments, keep)
    if frame.redundant:
        frame = replace(frame, deviations=np.sqrt(np.maximum(moments.covariance.diagonal(), 0)))
    if np.any(steps := np.where(np.isfinite(moments.lattice), moments.lattice, 0)):
        dither_variances = np.sum((frame.pca.matrix * steps) ** 2, axis=1) / 12
        if dither_variances.max() > _FAINTEST_DITHER:
            frame = replace(frame, lattice=steps)
    return frame


def _whitening(moments: Moments, keep: int | None) -> Frame:
    d = len(moments.mean)
    if moments.count <= (keep or d):
        raise InputError(f"{moments.count} sample(s) cannot span {keep or d} columns: more samples are needed")
    # Among computed values, which are exact, a covariance that is plain to whiten has no redundant column.
    if (
        not moments.precision
        and keep is None
        and (plain := _by_eigenvectors(moments))
        and np.abs(plain.mean).max() < 1e6 * plain.spread
    ):
        return plain
    kept = independent_columns(moments)
    if not len(kept):
        raise InputError("every column is constant")
    if keep is not None and keep < len(kept):
        # With fewer rows than columns, the rank says nothing of where further rows will lie.
        return _strongest_axes(moments, keep, kept if moments.count > d else np.arange(d))
    if len(kept) == d and (plain := _by_eigenvectors(moments)):
        return plain

    # The correlations of the kept columns are whitened first; any rotation after that leaves the whitening exact.
    scale, directions, roots = _factors(moments.covariance[np.ix_(kept, kept)])
    whitening = np.zeros((len(kept), d))
    whitening[:, kept] = (directions / roots).T / scale
    mixing = moments.covariance @ whitening.T
    mixing[kept] = scale[:, None] * directions * roots
    axes, _, turn = _principal(mixing)
    pca = Linear(turn @ whitening, mixing @ turn.T, -float(np.log(roots).sum() + np.log(scale).sum()))
    to_zca = axes if len(kept) == d else nearest_rotation(pca.mixing[kept])
    single = roots[0] ** 2 > _SINGLE_PRECISION_ABOVE * roots[-1] ** 2 and 1e-30 < scale.min() < 1e30
    single = single and _is_compact(moments)
    return Frame(moments.count, moments.mean, _spread(moments), pca, to_zca, bool(single), _others(kept, d))


def _by_eigenvectors(moments: Moments) -> Frame | None:
    """The quick way, which is exact unless the variances lie far apart."""
    scales = moments.covariance.diagonal()
    if not 1e-60 < _QUICK_ABOVE * scales.max() < scales.min() < 1e60:
        return None
    variances, axes = (own[..., ::-1] for own in np.linalg.eigh(moments.covariance))
    if variances[-1] < _QUICK_ABOVE * variances[0]:
        return None
    axes, spreads = axes * _signs(axes), np.sqrt(variances)
    pca = Linear((axes / spreads).T.copy(), axes * spreads, -float(np.log(spreads).sum()))
    return Frame(moments.count, moments.mean, _spread(moments), pca, axes, _is_compact(moments), [])


def _strongest_axes(moments: Moments, keep: int, kept: np.ndarray) -> Frame:
    scale, directions, roots = _factors(moments.covariance)
    axes, spreads, _ = _principal(scale[:, None] * directions * roots)
    axes, rest = axes[:, : len(kept)], spreads[keep : len(kept)]
    discarded = Discarded(axes[:, keep:], float(np.sqrt(np.mean(rest**2))), -float(np.linalg.slogdet(axes[kept])[1]))
    axes, spreads = axes[:, :keep], spreads[:keep]
    pca = Linear((axes / spreads).T.copy(), axes * spreads, -float(np.log(spreads).sum()))
    return Frame(
        moments.count, moments.mean, _spread(moments), pca, np.eye(keep), False, _others(kept, len(scale)), discarded
    )


def _is_compact(moments: Moments) -> bool:
    """False where far tails set the deviation, and its rounding in float32 would blur most of a column's values."""
    return bool((moments.bulk**2 * moments.count > _NARROWEST_BULK**2 * moments.scatter.diagonal()).all())


def _spread(moments: Moments) -> float:
    return float(np.sqrt(np.trace(moments.scatter) / moments.count / len(moments.mean)))


def _others(kept: np.ndarray, d: int) -> list[int]:
    return sorted(set(range(d)) - set(kept.tolist()))


def _factors(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The deviations, and the correlations' eigenvectors and roots of eigenvalues, smallest first."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    divisor = np.where(scale > 0, scale, 1)
    variances, directions = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    return scale, directions, np.sqrt(np.maximum(variances, np.finfo(float).eps))


def _principal(mixing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The singular value decomposition, with signs that rounding does not change."""
    axes, spreads, turn = _svd(mixing)
    return axes * (signs := _signs(axes)), spreads, turn * signs[:, None]


def _signs(axes: np.ndarray) -> np.ndarray:
    return np.where(np.sqrt(np.arange(len(axes), 0, -1) + np.pi) @ axes < 0, -1, 1)  # no symmetric axis ties on this


def _svd(mixing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes = np.linalg.norm(mixing, axis=1)
    if mixing.shape[0] > mixing.shape[1] or not 0 < 1e4 * sizes.min() < sizes.max():
        return np.linalg.svd(mixing, full_matrices=False)
    # Only Jacobi's method finds the small axes beside much larger ones.
    spreads, right, left, work, _, _ = lapack.dgejsv(mixing.T, joba=0, jobr=0)
    return left, spreads * work[0] / work[1], right.T
