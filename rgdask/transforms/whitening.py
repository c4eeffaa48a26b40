"""Whitening from moments, exact however far apart the scales of the components are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from rgdask.errors import InputError, listed
from rgdask.signals.moments import Moments
from rgdask.transforms.model import Linear, Model

_SINGULAR_BELOW = 1e-14  # of the largest eigenvalue of the correlations: float64 resolves no more
_SINGLE_PRECISION_ABOVE = 1e-10


@dataclass(frozen=True)
class Sphering:
    """The linear frame that every method starts from."""

    mean: np.ndarray
    pca: Linear
    to_zca: np.ndarray  # the rotation back to the input's axes; none where the dimension was reduced
    single_precision: bool  # whether float32 is enough to apply the map

    @classmethod
    def of(cls, model: Model) -> "Sphering":
        """The frame of a model that is fitted already: its first step."""
        first = model.steps[0]
        assert isinstance(first, Linear)
        return cls(model.mean, first, np.eye(len(model.mean)), model.single_precision)

    def whiten_in_place(self, centred: np.ndarray) -> np.ndarray:
        """In whichever basis is quickest, for callers that want only radii: a triangle is half the work."""
        if not 32 <= len(self.pca.matrix) == len(centred):
            return self.pca.forward(centred)[0]
        multiply = blas.get_blas_funcs("trmm", [centred])
        return multiply(1, self._triangle.astype(centred.dtype).T, centred.T, side=1, lower=1, overwrite_b=1).T

    @cached_property
    def _triangle(self) -> np.ndarray:
        return np.linalg.qr(self.pca.matrix).R

    def model(self, rotation: np.ndarray | None = None) -> Model:
        linear = self.pca if rotation is None else self.pca.then(rotation)
        return Model(self.mean, (linear,), single_precision=self.single_precision)


def fit_sphering(moments: Moments, names: Sequence[object] | None = None, keep: int | None = None) -> Sphering:
    """Whiten along the principal axes, largest variance first; with `keep`, along only so many."""
    d = len(moments.mean)
    names = range(d) if names is None else names
    if moments.count <= (keep or d):
        raise InputError(f"{moments.count} sample(s) cannot span {keep or d} columns: more samples are needed")
    deviation = np.sqrt(np.maximum(np.diag(moments.covariance), 0))
    constant = deviation <= 4 * np.finfo(float).eps * np.abs(moments.mean)
    reducing = keep is not None and keep < d
    if constant.any() and not reducing:
        raise InputError(f"constant columns: {listed(names[i] for i in np.flatnonzero(constant).tolist())}. Drop them")
    scale = np.where(constant, 1, deviation)
    variances, directions = np.linalg.eigh(moments.covariance / np.outer(scale, scale))
    spanned = variances > _SINGULAR_BELOW * variances[-1]
    if spanned.sum() < (keep or d):
        involved = np.flatnonzero(np.linalg.norm(directions[:, ~spanned], axis=1) > 1e-4)
        raise InputError(
            f"the covariance is singular (rank {spanned.sum()} of {d}): columns "
            f"{listed(names[i] for i in involved.tolist())} are copies or linear combinations of one another. "
            f"Drop {d - spanned.sum()} of them"
        )
    # The correlations are whitened first; any rotation after that leaves the whitening exact.
    roots, directions = np.sqrt(variances[spanned]), directions[:, spanned]
    mixing = scale[:, None] * directions * roots
    axes, spreads, turn = _svd(mixing)
    signs = np.where(np.sqrt(np.arange(d, 0, -1) + np.pi) @ axes < 0, -1, 1)  # no symmetric axis ties on this
    axes, turn = axes * signs, turn * signs[:, None]
    if reducing:
        axes, spreads = axes[:, :keep], spreads[:keep]
        pca = Linear((axes / spreads).T.copy(), axes * spreads, -float(np.log(spreads).sum()))
    else:
        log_det = -float(np.log(roots).sum() + np.log(scale).sum())
        pca = Linear(turn @ (directions / roots).T / scale, mixing @ turn.T, log_det)
    single = variances[0] > _SINGLE_PRECISION_ABOVE * variances[-1] and 1e-30 < scale.min() < 1e30
    return Sphering(moments.mean, pca, np.eye(len(spreads)) if reducing else axes, bool(single))


def _svd(mixing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes = np.linalg.norm(mixing, axis=1)
    if mixing.shape[0] > mixing.shape[1] or sizes.max() < 1e4 * sizes.min():
        return np.linalg.svd(mixing, full_matrices=False)
    # Only Jacobi's method finds the small axes beside much larger ones.
    spreads, right, left, work, _, _ = lapack.dgejsv(mixing.T, joba=0, jobr=0)
    return left, spreads * work[0] / work[1], right.T


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
