"""Information about a class, as what classifiers gain on rows that they were not fitted to. It is a lower bound."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from rgdask.information.estimate import HELD_OUT_CHANCE, Estimate
from rgdask.information.rows import RowStructure
from rgdask.methods.mixture.beginning import k_means
from rgdask.mutual.column_sets import MOST_CLASSES, ColumnSet, standardized, whitening
from rgdask.mutual.functions import learned

_FEWEST_IN_A_CLASS = 3
_MOST_TARGETS, _MOST_CLUSTERS = 16, 32
_MOST_QUADRATIC_WORK = 2**18  # classes times features squared
_MOST_BLENDED = 2**20  # rows times classes


def classifier(x: ColumnSet, y: ColumnSet, rows: RowStructure) -> Estimate | None:
    """Predict the classes of whichever side has the fewer from the other side."""
    sides = [(own.classes, other) for own, other in ((y, x), (x, y)) if own.classes is not None]
    if not sides:
        return None
    classes, other = min(sides, key=lambda side: side[0].max())
    return _classified("classifier", classes, other, rows)


def clusters(x: ColumnSet, y: ColumnSet, rows: RowStructure) -> Estimate | None:
    """Predict y's clusters, which are found without a look at x. That suits sides that share a hidden class."""
    if (count := min(_MOST_CLUSTERS, int(rows.independent // 50))) < 2:
        return None
    axes = whitening(y.features, _MOST_CLUSTERS)
    points = y.features.T @ (axes.T / np.linalg.norm(axes, axis=1))
    return _classified("clusters", k_means(points, count, rows.rng("clusters")), x, rows, linear_only=True)


def _classified(
    method: str, classes: np.ndarray, other: ColumnSet, rows: RowStructure, linear_only: bool = False
) -> Estimate | None:
    classes = _with_rare_ones_merged(classes)
    if not classes.any():
        return None
    opinions = np.zeros((1 if linear_only else 3, rows.count, classes.max() + 1), np.float32)
    log_shares = np.log(np.bincount(classes) / rows.count).astype(np.float32)
    for at, (fitted, held) in enumerate(rows.folds()):
        for opinion, own in zip(opinions, _opinions(other.features, classes, fitted, held, rows, at), strict=False):
            opinion[held] = own - own.max(axis=1, keepdims=True)
    terms = _blended(opinions, classes, log_shares) - len(opinions) / (2 * rows.independent)
    return Estimate(method, terms, chance=HELD_OUT_CHANCE / rows.independent)


def _with_rare_ones_merged(classes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(classes)
    common = np.argsort(-sizes, kind="stable")[: min(MOST_CLASSES, int(np.sum(sizes >= _FEWEST_IN_A_CLASS)))]
    numbers = np.full(len(sizes), len(common))
    numbers[common] = np.arange(len(common))
    return numbers[classes]


def _opinions(
    z: np.ndarray, classes: np.ndarray, fitted: np.ndarray, held: np.ndarray, rows: RowStructure, fold: int
) -> Iterator[np.ndarray]:
    """Log likelihoods as (held row, class): by linear discriminants, by those of learned functions, and quadratic."""
    count, own, worth = int(classes.max()) + 1, classes[fitted], rows.independent_among(fitted)
    a, b = z.take(fitted, axis=1), z.take(held, axis=1)
    if not np.ptp(a, axis=1).any():  # A sparse column can be constant outside a fold.
        return
    yield _discriminated(a, own, count, b, worth, quadratic=False)
    targets = standardized((own == np.arange(min(count, _MOST_TARGETS))[:, None]).astype(float))
    functions, values = learned(a, targets, worth, rows.rng("functions", fold))
    yield _discriminated(values, own, count, functions.of(b), worth, quadratic=False)
    axes = whitening(a, max(1, int(np.sqrt(_MOST_QUADRATIC_WORK / count))))
    yield _discriminated(axes @ a, own, count, axes @ b, worth, quadratic=True)


def _discriminated(
    a: np.ndarray, classes: np.ndarray, count: int, b: np.ndarray, worth: float, quadratic: bool
) -> np.ndarray:
    """By a Gaussian for each class, whose mean and covariance are drawn towards the common ones where rows are few."""
    d, n = a.shape
    sizes = np.bincount(classes, minlength=count)
    means = np.array([np.bincount(classes, row, count) for row in a]) / (sizes + 0.1)
    within = a - means[:, classes]
    pooled = within @ within.T / n
    doubt = d / (worth + d)
    pooled = (1 - doubt) * pooled + (doubt * np.trace(pooled) / d + 1e-4) * np.eye(d)
    if not quadratic:
        weights = np.linalg.solve(pooled, means)
        return np.asarray(b.T @ weights - (weights * means).sum(axis=0) / 2)
    logs = np.empty((b.shape[1], count))
    for at in range(count):
        own = within[:, classes == at]
        root = np.linalg.cholesky((own @ own.T + 2 * d * pooled) / (sizes[at] + 2 * d))
        logs[:, at] = -np.square(np.linalg.inv(root) @ (b - means[:, [at]])).sum(axis=0) / 2
        logs[:, at] -= np.log(root.diagonal()).sum()
    return logs


def _blended(opinions: np.ndarray, classes: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """Each row's gain under the best weighted sum of the opinions. Very sure ones are tempered first."""
    opinions = np.concatenate([np.maximum(opinions, -50), -np.log1p(-opinions)])
    stride = -(-opinions[0].size // _MOST_BLENDED)
    few, theirs = opinions[:, ::stride], classes[::stride]
    right = few[:, np.arange(len(theirs)), theirs].mean(axis=1, dtype=float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(weights, few, 1) + log_shares
        totals = special.logsumexp(logits, axis=1)
        expected = np.tensordot(few, np.exp(logits - totals[:, None]), 2) / len(theirs)
        return float(totals.mean(dtype=float) - weights @ right), expected - right

    start, bounds = np.full(len(opinions), 0.1), [(0, 20)] * len(opinions)
    weights = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}).x
    logs = special.log_softmax(np.tensordot(weights.astype(np.float32), opinions, 1) + log_shares, axis=1)
    return np.asarray((logs - log_shares)[np.arange(len(classes)), classes], float)
