"""Multi-information in many dimensions, as what the best chain of transforms removes.

Whatever a chain removes was there, so the largest amount is the best estimate, provided that no chain is
credited with fitting noise. Whitening and RG are charged what their parameters gain on average. The
flexible steps after them must prove themselves on held-out vectors, and are credited with the mean of
their gains on fitted and on held-out vectors, whose errors are opposite and about equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from rgdask.errors import InputError
from rgdask.information.entropy import spacing_entropy, surprisal
from rgdask.numerics import LN2, stream
from rgdask.signals.dither import dither_rows
from rgdask.signals.moments import Moments
from rgdask.transforms.holdout import held_out
from rgdask.transforms.ica import Search, unmix
from rgdask.transforms.lp import fit_lp
from rgdask.transforms.marginal import fit_marginal
from rgdask.transforms.model import Linear, Step
from rgdask.transforms.radial import squared_radii
from rgdask.transforms.whitening import fit_sphering

ROWS_PER_COLUMN = 10
_SPACING = 48
_MOST_LAYERS = 30
_ROBUST_DEGREES = 4


@dataclass(frozen=True)
class _Chain:
    output: np.ndarray
    entropy: float  # the sum of the output's marginal entropies
    removed: float = 0  # nats
    log_det: np.ndarray | float = 0  # with the input's surprisal: each vector's term, less the output's

    @classmethod
    def starting(cls, x: np.ndarray) -> "_Chain":
        return cls(x, _entropy(x), log_det=surprisal(x))

    def then(self, step: Step, overfit: float = 0) -> "_Chain":
        output, log_det = step.forward(self.output)
        entropy = _entropy(output)
        removed = self.removed + self.entropy - entropy + float(np.mean(log_det)) - overfit
        return _Chain(output, entropy, removed, self.log_det + log_det)

    @cached_property
    def terms(self) -> np.ndarray:
        """Each vector's share in `removed`."""
        return self.log_det - surprisal(self.output)

    def beats(self, other: "_Chain", errors: float) -> bool:
        """By so many standard errors."""
        noise = np.sqrt(np.var(self.terms - other.terms) / len(self.terms))
        return bool(self.removed - other.removed > errors * noise)


def gaussianized_information(x: np.ndarray, seed: int, names: Sequence[object] | None = None) -> float:
    """In bits, among the rows of (component, vector) `x`."""
    varying = np.flatnonzero(np.ptp(x, axis=1) > 0).tolist()
    d, n = len(varying), x.shape[1]
    if d < 2:
        return 0.0
    if n < max(ROWS_PER_COLUMN * d, 100):
        raise InputError(f"{n} rows are too few for {d} columns: {max(ROWS_PER_COLUMN * d, 100)} are needed")
    rng, names = stream(seed, "gaussianize"), [index if names is None else names[index] for index in varying]
    x = x[varying]
    _zca(x - x.mean(axis=1, keepdims=True), names)  # refuses copied columns, which dither would hide
    x = dither_rows(x, seed)
    x -= x.mean(axis=1, keepdims=True)
    raw, ranked = _Chain.starting(x), _normal_scores(x, rng)

    linear, copula = _whitened(raw, names), _whitened(ranked, names)
    best = raw
    for chain in (linear, _radial(linear), copula, _radial(copula)):
        if chain.beats(best, 1):
            best = chain
    # ICA also gets its turn on the linear chain, whose sources the other steps would have bent.
    starts = [linear] if best is raw or best is linear else [linear, best]
    return max(best.removed, *(_layered(start, best.removed, rng) for start in starts)) / LN2


def _entropy(x: np.ndarray) -> float:
    return float(spacing_entropy(x, min(_SPACING, x.shape[1] // 20)).sum())


def _normal_scores(x: np.ndarray, rng: np.random.Generator) -> _Chain:
    """Exact marginal Gaussianization. Its values lie on a grid, so their entropy is taken from real draws."""
    n = x.shape[1]
    grid, scores = special.ndtri((np.arange(n) + 0.5) / n), np.empty_like(x)
    np.put_along_axis(scores, np.argsort(x), grid / grid.std(), axis=1)
    draws = rng.standard_normal((64, n))
    entropy = _entropy(draws / draws.std(axis=1, keepdims=True)) * len(x) / len(draws)
    return replace(_Chain.starting(scores), entropy=entropy)


def _zca(x: np.ndarray, names: Sequence[object] | None = None) -> Linear:
    sphering = fit_sphering(Moments(x.shape[1], np.zeros(len(x)), x @ x.T))
    return sphering.pca.then(sphering.to_zca)


def _whitened(chain: _Chain, names: Sequence[object] | None = None) -> _Chain:
    d, n = chain.output.shape
    # What the log determinant of sample correlations gains on average where there are none.
    overfit = np.sum(special.digamma((n - 1) / 2) - special.digamma((n - 1 - np.arange(d)) / 2)) / 2
    return chain.then(_zca(chain.output, names), float(overfit))


def _radial(white: _Chain) -> _Chain:
    """RG about a centre and a scatter that heavy tails do not sway. They replace the whitening's parameters."""
    z = white.output
    d, n = z.shape
    centred, frame = z, Linear(np.eye(d), np.eye(d), 0.0)
    for _ in range(8):
        weights = 1 / (_ROBUST_DEGREES + squared_radii(frame.forward(centred)[0]))
        weights /= weights.mean()
        centred = z - (z @ weights / n)[:, None]
        frame = _zca(centred * np.sqrt(weights))
    robust = replace(white, output=centred).then(frame)
    step = fit_lp(robust.output, 2)
    return robust.then(step, (len(step.log_radius) + d) / (2 * n))


def _rotation(z: np.ndarray, rng: np.random.Generator) -> Step:
    """Kurtosis finds sources with light tails from far fewer vectors; heavy tails need the robust contrast."""
    light = np.mean(squared_radii(z) ** 2) < len(z) * (len(z) + 2) * np.mean(z**2) ** 2
    rotation = unmix(z, Search(contrast="kurtosis" if light else "exp"), rng)[0]
    return Linear(rotation, rotation.T, 0.0)


def _skew_rotation(z: np.ndarray, rng: np.random.Generator) -> Step:
    """Even contrasts are blind to a variance that grows along one direction, as in a copula with one heavy tail."""
    rotation = unmix(z, Search(contrast="skewness"), rng)[0]
    return Linear(rotation, rotation.T, 0.0)


def _layered(chain: _Chain, to_beat: float, rng: np.random.Generator) -> float:
    """Add ICA and Lp-radial steps, with marginal Gaussianization between, while held-out vectors gain."""
    y, removed = chain.output, chain.removed
    held = held_out(y.shape[1], 5)
    thorough = y.shape[1] >= 20 * len(y) ** 2  # with fewer vectors, faint structure cannot be found
    last_gain = -1
    for layer in range(_MOST_LAYERS):
        for fit in (_rotation, *[_skew_rotation] * thorough, lambda fitted, _: fit_lp(fitted)):
            fitted, kept_back = y.compress(~held, axis=1), _Chain.starting(y.compress(held, axis=1))
            step = fit(fitted, rng)
            # The first step must be clear of the noise; after it there is structure, which small steps follow.
            if (tested := kept_back.then(step)).beats(kept_back, 2.5 if last_gain < 0 else 0.5):
                removed += (_Chain(fitted, _entropy(fitted)).then(step).removed + tested.removed) / 2
                y, last_gain = step.forward(y)[0], layer
            elif last_gain < 0 and removed < to_beat:
                return removed  # without ICA's help this is a noisier copy of a chain that was tried
        patience = 3 if last_gain >= 0 else 1 + thorough  # layers without a gain
        if layer - last_gain >= patience or (layer and removed < to_beat):
            break
        marginal = fit_marginal(y)
        y = marginal.forward(y)[0]
        y -= y.mean(axis=1, keepdims=True)
        # The knots even out the sample's own gaps, and any mixing would be credited with undoing that.
        white = _whitened(_Chain(y, _entropy(y), removed - marginal.knots.size / (2 * y.shape[1])))
        if white.removed > removed:
            y, removed = white.output, white.removed
    return removed
