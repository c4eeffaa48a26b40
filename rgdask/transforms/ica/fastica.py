"""FastICA (Hyvärinen 1999), stopped on what it removes from held-out vectors and not on its step.

On natural images the step looks converged long before the objective has stopped climbing.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from rgdask.information.entropy import spacing_entropy
from rgdask.numerics import LN2
from rgdask.transforms.holdout import held_out
from rgdask.transforms.ica.contrasts import apply_score
from rgdask.transforms.whitening import nearest_rotation

TOLERANCE_BITS = 0.002  # per component, over PATIENCE iterations
PATIENCE = 25
MOST_ITERATIONS = 1000
_RESTARTED_UP_TO = 20
_MINIBATCHES = 10
_MOMENTUM = 0.9
_STILL = 1e-9

Batches = list[np.ndarray]


def symmetric(z: np.ndarray, contrast: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    d = len(z)
    batches, held = _split(z, rng)
    starts = [np.eye(d)]
    if d <= _RESTARTED_UP_TO:
        starts += [nearest_rotation(rng.normal(size=(d, d))) for _ in range(2)]
    patience, converged = PATIENCE, True
    if d > _RESTARTED_UP_TO and z.shape[1] >= 8 * _MINIBATCHES * d:
        starts[0], converged, _ = _climb(_with_momentum(starts[0], batches, contrast, rng), held, 3, 1)
        patience = 3  # what is left is the minibatches' noise, which the fixed point removes at once
    every = min(5, patience)
    climbs = [_climb(_fixed_point(start, batches, contrast), held, patience, every) for start in starts]
    best, settled, _ = max(climbs, key=lambda climb: climb[2])
    if d <= _RESTARTED_UP_TO:
        *_, best = islice(_fixed_point(best, [*batches, held.copy()], contrast), 10)
    return best, converged and settled


def deflation(z: np.ndarray, contrast: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Projection pursuit: one direction at a time, each orthogonal to those before it."""
    d = len(z)
    batches, held = _split(z, rng)
    found, converged = np.empty((0, d)), True
    for _ in range(d):
        rest = np.eye(d) - found.T @ found
        starts = [rest[[np.argmax(np.diag(rest))]]]
        if d <= _RESTARTED_UP_TO:
            starts += [rng.normal(size=(1, d)) @ rest for _ in range(2)]
        climbs = [_climb(_fixed_point(start, batches, contrast, rest), held, PATIENCE, 5) for start in starts]
        row, settled, _ = max(climbs, key=lambda climb: climb[2])
        found, converged = np.vstack([found, row]), converged and settled
    return nearest_rotation(found), converged


def _split(z: np.ndarray, rng: np.random.Generator) -> tuple[Batches, np.ndarray]:
    """Shuffled cache-sized batches to fit on, and a tenth of the vectors held out."""
    d, n = z.shape
    held = held_out(n, 10) if n >= 100 else np.ones(n, bool)
    fitted = np.flatnonzero(~held) if n >= 100 else np.arange(n)
    count = _MINIBATCHES * max(1, round(len(fitted) / _MINIBATCHES / max(2**16 // d, 1000)))
    batch_of = rng.permutation(len(fitted)) % count
    parts = [fitted[batch_of == batch] for batch in range(count)]
    *batches, held_vectors = (z.take(part, 1).astype(np.float32, copy=False) for part in [*parts, np.flatnonzero(held)])
    return batches, held_vectors


def _update(rows: np.ndarray, batches: Batches, contrast: int) -> np.ndarray:
    """FastICA's new rows, E g(u) z' - E g'(u) w, up to scale and with the old rows' signs."""
    single, total, slopes = rows.astype(np.float32), np.zeros(rows.shape), np.zeros(len(rows))
    for batch in batches:
        u = single @ batch
        apply_score(u, contrast, slopes)
        total += u @ batch.T
    total -= slopes[:, None] * rows
    return total * np.where(np.einsum("ij,ij->i", total, rows) < 0, -1, 1)[:, None]


def _fixed_point(
    rows: np.ndarray, batches: Batches, contrast: int, within: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    rows = nearest_rotation(rows)
    while True:
        update = _update(rows, batches, contrast)
        rows, before = nearest_rotation(update if within is None else update @ within), rows
        yield rows
        if np.einsum("ij,ij->i", rows, before).min() > 1 - _STILL:
            return


def _with_momentum(
    rows: np.ndarray, batches: Batches, contrast: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """FastICA's turn, taken on minibatches with Nesterov momentum; yields after each pass over the data.

    The plain step assumes independent sources. Where they share a variance it is ten times too short.
    """
    identity = np.eye(len(rows))
    velocity = np.zeros_like(rows)
    while True:
        for part in np.array_split(rng.permutation(len(batches)), _MINIBATCHES):
            relative = _update(rows, [batches[index] for index in part], contrast) @ rows.T
            turn = (relative - relative.T) / (np.add.outer(relative.diagonal(), relative.diagonal()) + 1e-30)
            velocity = _MOMENTUM * velocity + turn
            half = (_MOMENTUM * velocity + turn) / 2
            rows = np.linalg.solve(identity - half, rows + half @ rows)  # Cayley's map keeps a rotation
        yield rows


def _climb(
    path: Iterator[np.ndarray], held: np.ndarray, patience: int, every: int
) -> tuple[np.ndarray, bool, float]:
    """Follow `path` until `patience` more steps gain nothing: the last rows, whether it ended so, their score."""

    def score(rows: np.ndarray) -> float:
        return -float(spacing_entropy(rows.astype(np.float32) @ held).mean()) / LN2

    best: list[float] = []
    for iteration, rows in enumerate(path, 1):
        if iteration % every == 0:
            latest = score(rows)
            best.append(max([latest, *best[-1:]]))
            stalled = len(best) > patience // every and best[-1] - best[-1 - patience // every] < TOLERANCE_BITS
            if stalled or iteration >= MOST_ITERATIONS:
                return rows, stalled, latest
    return rows, True, score(rows)
