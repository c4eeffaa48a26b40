"""Multi-information in many dimensions, as what the best chain of transforms removes.

A chain starts from the columns' ranks, their values, or their values unwarped. Whatever it removes was there, so the
largest amount is the best estimate, provided that no chain is credited with fitting noise.

Whitening and RG are charged what their parameters gain on average. The
flexible steps after them must prove themselves on held-out vectors, and are credited with the mean of
their gains on fitted and on held-out vectors, whose errors are opposite and about equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rgdask.information.copula import Ranked, normal_grid, places_of
from rgdask.information.elliptical import correlation_overfit, fit_student, gaussian_copula_nats
from rgdask.information.entropy import spacing_entropy, surprisal
from rgdask.measures.chains.flattest import flattest_rotation
from rgdask.measures.chains.unwarp import ROWS_PER_COLUMN, Warps
from rgdask.methods.holdout import held_out
from rgdask.methods.ica import Search
from rgdask.methods.lp import fit_lp
from rgdask.methods.marginal import fit_marginal
from rgdask.methods.model import Linear, Step
from rgdask.methods.radial import squared_radii
from rgdask.numerics import stream
from rgdask.signals.dither import dither_rows

_SPACING = 48
_MOST_LAYERS = 30
_WORTH_A_LAYER = 0.002  # of what is removed: smaller gains count, but do not prolong the search
_ROBUST_DEGREES = 4
_FEW_COMPONENTS = 20  # among which FastICA finds light tails unaided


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


def gaussianized_information(x: np.ndarray, columns: Sequence[Ranked], seed: int) -> float:
    """Return the nats among the components of (component, vector) `x` that `columns` are the ranks of.

    No monotone map of a column changes what the ranks give. The values can give more, where they are a linear
    mixture or monotone maps of one: ranks blur the narrow directions of a mixture, and bend its sources.
    """
    places = places_of(columns)
    d, n = places.shape
    by_ranks, mixed = _from_ranks(places, stream(seed, "gaussianize", "ranks"))
    values = np.array([column.sign * x[column.index] for column in columns])
    values = dither_rows(values / np.abs(values).max(axis=1, keepdims=True), seed)
    rng = stream(seed, "gaussianize", "values")
    by_values = _from_values(values, by_ranks, rng)
    if (mixed or _blurred(places)) and n >= ROWS_PER_COLUMN * d:
        by_values = max(by_values, _from_unwarped(values, places, max(by_ranks, by_values), mixed, rng))
    return by_values if by_values > by_ranks + _noise(d, n) else by_ranks


def _noise(d: int, n: int) -> float:
    """The most nats by which chance parts two estimates of one law. The values must beat the ranks by this much."""
    return (1 + 0.2 * d) / np.sqrt(n)


def _blurred(places: np.ndarray) -> bool:
    """Whether the noise of normal scores, whose variance is about 3 / n, hides enough of the narrow directions."""
    d, n = places.shape
    variances = np.linalg.eigvalsh(np.corrcoef(normal_grid(n)[places]))
    return bool(np.sum(3 / n / np.maximum(variances, 1e-15)) > _noise(d, n))


def _from_ranks(places: np.ndarray, rng: np.random.Generator) -> tuple[float, bool]:
    """Nats, and whether a chain found more than the copulas, as it does in a mixture of sources that are not normal."""
    d, n = places.shape
    if _singular(scores := normal_grid(n)[places]):
        return 0.0, False  # the ranks resolve no such narrow relation
    student = fit_student(places)
    copula = max(gaussian_copula_nats(scores), student.nats)
    if copula < 2 * d / n:
        copula = 0.0  # within what chance leaves of the charge for the parameters
    # Real draws serve as the marginals. Mixing would be credited with spoiling the even gaps of a grid.
    draws = np.sort(rng.standard_t(student.nu, (d, n)))
    linear, radial = _whitened_and_radial(np.take_along_axis(draws, places, axis=1))
    best = radial if radial.beats(linear, 1) else linear
    chained = _layered(best, max(copula, best.removed), rng)
    # The copula's likelihood is the steadier of the two, so a chain must win clearly.
    return (chained, True) if chained > copula + _noise(d, n) / 2 else (copula, False)


def _from_values(x: np.ndarray, to_beat: float, rng: np.random.Generator) -> float:
    if _singular(x):
        return 0.0  # a few far vectors hide the rest
    linear, radial = _whitened_and_radial(x)
    to_beat = max(to_beat, linear.removed)
    # ICA always gets its turn on the linear chain, whose sources RG would have bent.
    starts = [linear, radial] if radial.beats(linear, 1) and radial.removed > to_beat else [linear]
    return max(_layered(start, max(to_beat, starts[-1].removed), rng) for start in starts)


def _from_unwarped(x: np.ndarray, places: np.ndarray, to_beat: float, mixed: bool, rng: np.random.Generator) -> float:
    """From the marginals in which `x` is most nearly a linear mixture: of normal sources, unless it is `mixed`."""
    n = x.shape[1]
    warps = Warps(x, places)
    if _blurred(places):  # narrow directions go first, since their noise would mislead ICA
        warps.fit(lambda y: _zca(y).matrix, normal=True)
    if mixed:
        warps.fit(lambda y: _unmixing(y, rng), normal=False)
    # Ranks have even gaps, and mixing would be credited with spoiling them.
    charge = warps.coefficients.size / (2 * n) + warps.ranked * _entropy(np.arange(n)[None] / n)
    return _from_values(warps.output(), to_beat + charge, rng) - charge


def _unmixing(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    zca = _zca(x).matrix
    return _rotation(zca @ x, rng).matrix @ zca


def _whitened_and_radial(x: np.ndarray) -> tuple[_Chain, _Chain]:
    linear = _whitened(_Chain.starting(x - x.mean(axis=1, keepdims=True)))
    return linear, _radial(linear)


def _entropy(x: np.ndarray) -> float:
    return float(spacing_entropy(x, min(_SPACING, x.shape[1] // 20)).sum())


def _singular(x: np.ndarray) -> bool:
    return bool(np.linalg.eigvalsh(np.corrcoef(x))[0] < 1e-14 * len(x))


def _zca(x: np.ndarray) -> Linear:
    """Of the correlations, so that no column's unit matters."""
    covariance = x @ x.T / x.shape[1]
    scale = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    roots = np.sqrt(np.maximum(variances, 1e-15))
    log_det = -float(np.log(roots).sum() + np.log(scale).sum())
    return Linear(axes / roots @ axes.T / scale, scale[:, None] * axes * roots @ axes.T, log_det)


def _whitened(chain: _Chain) -> _Chain:
    return chain.then(_zca(chain.output), correlation_overfit(*chain.output.shape))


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


def _rotation(z: np.ndarray, rng: np.random.Generator) -> Linear:
    """Kurtosis finds sources with light tails from far fewer vectors; heavy tails need the robust contrast."""
    d, n = z.shape
    # Mardia's kurtosis, in standard errors from a normal sample's.
    excess = np.mean(squared_radii(z) ** 2) / np.mean(z**2) ** 2 - d * (d + 2) * (n - 1) / (n + 1)
    excess /= np.sqrt(8 * d * (d + 2) / n)
    start = flattest_rotation(z) if excess < -4 and d > _FEW_COMPONENTS else np.eye(d)
    rotation = Search(contrast="kurtosis" if excess < 0 else "exp").unmix(start @ z, rng)[0] @ start
    return Linear(rotation, rotation.T, 0.0)


def _skew_rotation(z: np.ndarray, rng: np.random.Generator) -> Step:
    """Even contrasts are blind to a variance that grows along one direction, as in a copula with one heavy tail."""
    rotation = Search(contrast="skewness").unmix(z, rng)[0]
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
                gain = (_Chain(fitted, _entropy(fitted)).then(step).removed + tested.removed) / 2
                y, removed = step.forward(y)[0], removed + gain
                if last_gain < 0 or gain > _WORTH_A_LAYER * removed:
                    last_gain = layer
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
