"""Multi-information in many dimensions, as what the best chain of transforms removes.

Whatever a chain removes was there, so the largest amount is the best estimate, provided that no chain is
credited with fitting noise. Whitening and RG are charged what their parameters gain on average. The
flexible steps after them must prove themselves on held-out vectors, and are credited with the mean of
their gains on fitted and on held-out vectors, whose errors are opposite and about equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from rgdask.errors import InputError
from rgdask.information.entropy import spacing_entropy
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
    removed: float  # nats
    output: np.ndarray
    entropy: float  # the sum of the output's marginal entropies

    def then(self, step: Step, overfit: float = 0) -> "_Chain":
        output, log_det = step.forward(self.output)
        entropy = _entropy(output)
        return _Chain(
            self.removed + self.entropy - entropy + float(np.mean(log_det)) - overfit, output, entropy
        )


def gaussianized_information(x: np.ndarray, seed: int, names: Sequence[object] | None = None) -> float:
    """In bits, among the rows of (component, vector) `x`."""
    varying = np.flatnonzero(np.ptp(x, axis=1) > 0)
    d, n = len(varying), x.shape[1]
    if d < 2:
        return 0.0
    if n < max(ROWS_PER_COLUMN * d, 100):
        raise InputError(f"{n} rows are too few for {d} columns: {max(ROWS_PER_COLUMN * d, 100)} are needed")
    rng, names = stream(seed, "gaussianize"), [index if names is None else names[index] for index in varying]
    x = dither_rows(x[varying], seed)
    x -= x.mean(axis=1, keepdims=True)
    raw, ranked = _Chain(0, x, _entropy(x)), _normal_scores(x, rng)

    linear = _whitened(raw, names)
    best = raw
    for chain in (linear, _radial(linear), copula := _whitened(ranked, names), _radial(copula)):
        if chain.removed > best.removed + _noise(d, n):
            best = chain
    # ICA also gets its turn on the linear chain, whose sources the other steps would have bent.
    starts = [linear] if best is raw or best is linear else [linear, best]
    return max(best.removed, *(_layered(start, best.removed, rng) for start in starts)) / LN2


def _entropy(x: np.ndarray) -> float:
    return float(spacing_entropy(x, min(_SPACING, x.shape[1] // 20)).sum())


def _noise(d: int, n: int) -> float:
    """About the standard deviation of a gain that is truly zero."""
    return float(np.sqrt(d / _SPACING / n))


def _normal_scores(x: np.ndarray, rng: np.random.Generator) -> _Chain:
    """Exact marginal Gaussianization. Its values lie on a grid, so their entropy is taken from real draws."""
    n = x.shape[1]
    grid, scores = special.ndtri((np.arange(n) + 0.5) / n), np.empty_like(x)
    np.put_along_axis(scores, np.argsort(x), grid / grid.std(), axis=1)
    draws = rng.standard_normal((64, n))
    return _Chain(0, scores, _entropy(draws / draws.std(axis=1, keepdims=True)) * len(x) / len(draws))


def _zca(x: np.ndarray, names: Sequence[object] | None = None) -> Linear:
    sphering = fit_sphering(Moments(x.shape[1], np.zeros(len(x)), x @ x.T), names)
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
    robust = _Chain(white.removed, centred, white.entropy).then(frame)
    step = fit_lp(robust.output, 2)
    return robust.then(step, (len(step.log_radius) + d) / (2 * n))


def _rotation(z: np.ndarray, rng: np.random.Generator) -> Step:
    """Kurtosis finds sources with light tails from far fewer vectors; heavy tails need the robust contrast."""
    light = np.mean(squared_radii(z) ** 2) < len(z) * (len(z) + 2) * np.mean(z**2) ** 2
    rotation = unmix(z, Search(contrast="kurtosis" if light else "exp"), rng)[0]
    return Linear(rotation, rotation.T, 0.0)


def _layered(chain: _Chain, to_beat: float, rng: np.random.Generator) -> float:
    """Add ICA and Lp-radial steps, with marginal Gaussianization between, while held-out vectors gain."""
    y, removed = chain.output, chain.removed
    d, n = y.shape
    held = held_out(n, 5)
    failures = 0
    for layer in range(_MOST_LAYERS):
        gained = False
        for fit in (_rotation, lambda fitted, _: fit_lp(fitted)):
            parts = y.compress(~held, axis=1), y.compress(held, axis=1)
            step = fit(parts[0], rng)
            inside, outside = (_Chain(0, part, _entropy(part)).then(step).removed for part in parts)
            if outside > (1.5 if removed == chain.removed else 0.25) * _noise(
                d, n // 5
            ):  # a first step must be clear
                removed += (inside + outside) / 2
                y, gained = step.forward(y)[0], True
        failures = 0 if gained else failures + 1
        if failures > (removed > to_beat) or (layer and removed < to_beat):
            break
        y = fit_marginal(y).forward(y)[0]
        y = y - y.mean(axis=1, keepdims=True)
        white = _whitened(_Chain(removed, y, _entropy(y)))
        y, removed = (white.output, white.removed) if white.removed > removed else (y, removed)
    return removed
