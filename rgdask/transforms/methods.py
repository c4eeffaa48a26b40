"""The table of methods, and what they are fitted from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from rgdask.numerics import stream
from rgdask.signals.windows import Windows
from rgdask.transforms import radial
from rgdask.transforms.divisive import NormalInBall, fit_divisive
from rgdask.transforms.ica import Search, unmix
from rgdask.transforms.iterative import MOST_LAYERS, fit_layers
from rgdask.transforms.lp import fit_lp
from rgdask.transforms.marginal import Factorial, fit_marginal
from rgdask.transforms.model import Model, Normal
from rgdask.transforms.whitening import Sphering


def sample_size(d: int, asked: int | None = None) -> int:
    """How many vectors the iterative methods are fitted on."""
    return asked or min(100_000, 2**25 // d)


@dataclass(frozen=True)
class Evidence:
    """The second pass over the data. Evidence from different chunks adds up."""

    radial_counts: np.ndarray  # of every vector
    samples: list[np.ndarray]  # of some, whitened by PCA, in order
    levels: list[np.ndarray]  # for each of those, the RMS radius of the windows that it came from

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.radial_counts + other.radial_counts, self.samples + other.samples, self.levels + other.levels
        )

    @property
    def sample(self) -> np.ndarray:
        if len(self.samples) > 1:
            self.samples[:] = [np.concatenate(self.samples, axis=1)]
        return self.samples[0]


def gather_evidence(windows: Windows, sphering: Sphering, sampled: np.ndarray) -> Evidence:
    counts, power = np.zeros(radial.BINS, np.int64), 0.0
    for batch in windows.batches(sphering.mean, np.float32 if sphering.single_precision else np.float64):
        squares = radial.squared_radii(sphering.whiten_in_place(batch))
        radial.add_to_radial_histogram(counts, squares)
        power += squares.sum() / len(windows)
    sample = np.empty((len(sphering.pca.matrix), len(sampled)), np.float32)
    start = 0
    for batch in windows.pick(sampled).batches(sphering.mean):
        sample[:, start : start + batch.shape[1]] = sphering.pca.forward(batch)[0]
        start += batch.shape[1]
    return Evidence(counts, [sample], [np.full(len(sampled), np.sqrt(power) or 1, np.float32)])


@dataclass(frozen=True)
class Options:
    seed: int = 0
    search: Search = field(default_factory=Search)
    p: float | None = None
    most_layers: int = MOST_LAYERS


@dataclass(frozen=True)
class Fitting:
    """What a method is given."""

    sphering: Sphering
    evidence: Evidence
    options: Options
    parent: Model  # the fit of the method that this one follows

    def parent_output(self) -> np.ndarray:
        """The sample, as the parent's one linear step leaves it."""
        turn = self.parent.steps[0].forward(self.sphering.pca.mixing)[0]
        return turn.astype(np.float32) @ self.evidence.sample


def _zca(given: Fitting) -> Model:
    return given.sphering.model(given.sphering.to_zca)


def _ica(given: Fitting) -> Model:
    start, z = given.sphering.to_zca, given.evidence.sample
    rng = stream(given.options.seed, "ica")
    matrix, converged = unmix(start.astype(np.float32) @ z, given.options.search, rng)
    matrix = matrix @ start
    # Sources come in no order and with no sign: put the strongest first, with its largest weight positive.
    mixing = given.sphering.pca.then(matrix).mixing
    matrix *= np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(len(z))])[:, None]
    matrix = matrix[np.argsort(-np.linalg.norm(mixing, axis=0))]
    marginal = fit_marginal(matrix.astype(np.float32) @ z)
    density = Factorial(marginal.knots, marginal.scores)
    return replace(given.sphering.model(matrix), density=density, converged=converged)


def _rg(given: Fitting) -> Model:
    return given.parent.then(radial.fit_radial(given.evidence.radial_counts, len(given.sphering.pca.matrix)))


def _ica_rg(given: Fitting) -> Model:
    return given.parent.then(fit_lp(given.parent_output(), 2))


def _lp(given: Fitting) -> Model:
    step = fit_lp(given.parent_output(), given.options.p)
    return given.parent.then(step, density=Normal(step.p))


def _dn(given: Fitting) -> Model:
    step = fit_divisive(given.evidence.sample)
    return given.parent.then(step, density=NormalInBall(step.c**-0.5))


def _rbig(given: Fitting) -> Model:
    steps, converged = fit_layers(given.parent_output(), given.options.most_layers)
    return replace(given.parent.then(*steps), converged=converged)


@dataclass(frozen=True)
class Method:
    fit: Callable[[Fitting], Model]
    follows: str | None = None
    linear_only: bool = False  # needs the moments and nothing else
    cost: float = 1.0  # of measuring it, in matrix products


METHODS = {
    "pca": Method(lambda given: given.parent, linear_only=True),
    "rg": Method(_rg, cost=0.2),
    "dn": Method(_dn, cost=0.2),
    "zca": Method(_zca, linear_only=True),
    "rbig": Method(_rbig, follows="zca", cost=30),
    "ica": Method(_ica),
    "ica+rg": Method(_ica_rg, follows="ica", cost=0.2),
    "lp": Method(_lp, follows="ica", cost=2),
}
NO_EVIDENCE = Evidence(np.zeros(0), [], [])


def uses_ica(name: str) -> bool:
    return "ica" in (name, METHODS[name].follows)


def fit_method(
    name: str, sphering: Sphering, evidence: Evidence, options: Options, parent: Model | None = None
) -> Model:
    """Fit one method, and the one that it follows unless that is given as `parent`."""
    follows = METHODS[name].follows
    parent = parent or (fit_method(follows, sphering, evidence, options) if follows else sphering.model())
    return METHODS[name].fit(Fitting(sphering, evidence, options, parent))
