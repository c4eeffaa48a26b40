"""FastICA (Hyvärinen 1999), stopped on what it removes from held-out vectors and not on its step.

On natural images the step looks converged long before the objective has stopped climbing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from rgdask.information.entropy import spacing_entropy
from rgdask.methods.holdout import held_out
from rgdask.methods.ica.contrasts import apply_score
from rgdask.methods.model import History
from rgdask.methods.rotations import nearest_rotation, turned
from rgdask.numerics import LN2

TOLERANCE_BITS = 0.002  # per component, over PATIENCE iterations
PATIENCE = 25
MOST_ITERATIONS = 1000
_RESTARTED_UP_TO = 20
_MINIBATCHES = 10
# The minibatches to a pass, and the passes that are worth PATIENCE plain steps.
_STAGES = [(_MINIBATCHES, 2), (3, 2), (1, 6)]
_STILL = 1e-8

Batches = list[np.ndarray]


class Unmixing(NamedTuple):
    """What a search for independent components found."""

    matrix: np.ndarray  # from whitened vectors to sources of unit variance
    converged: bool
    history: History = ()


@dataclass(order=True)
class _Summit:
    score: float
    rows: np.ndarray = field(compare=False)
    converged: bool = field(compare=False)
    scores: History = field(compare=False, default=())  # on the way there


def symmetric(z: np.ndarray, contrast: int, rng: np.random.Generator) -> Unmixing:
    d = len(z)
    batches, held = _split(z, rng)
    if d <= _RESTARTED_UP_TO:
        starts = [np.eye(d), *(rng.normal(size=(d, d)) for _ in range(2))]
        best = max(
            _climb(start, _fixed_point(start, batches, contrast), held, PATIENCE, 5)
            for start in map(nearest_rotation, starts)
        )
        *_, rows = islice(_fixed_point(best.rows, [*batches, held], contrast), PATIENCE)
        return Unmixing(rows, best.converged, _history_of([best]))
    # Minibatches are quick where the structure is strong, and a random walk where it is weak. So each
    # stage goes on from the best rows so far, with less noise, and the last ones see all the data.
    best, climbs = _Summit(0, np.eye(d), True), []
    for minibatches, patience in _STAGES:
        if minibatches == 1 or (minibatches <= len(batches) and z.shape[1] >= 8 * minibatches * d):
            best = _climb(best.rows, _with_momentum(best.rows, batches, contrast, minibatches, rng), held, patience, 1)
            climbs.append(best)
    climbs.append(last := _climb(best.rows, _fixed_point(best.rows, batches, contrast), held, 2, 1))
    # Momentum overshoots where the sources are truly independent, and a small sample can sit on a plateau.
    if last.score > best.score + TOLERANCE_BITS or z.shape[1] < 200 * d:
        climbs.append(last := _climb(last.rows, _fixed_point(last.rows, batches, contrast), held, PATIENCE, 5))
    return Unmixing(last.rows, best.converged and last.converged, _history_of(climbs))


def _history_of(climbs: list[_Summit]) -> History:
    """Join climbs that each began where the one before had ended, and count their gains from the first one's start."""
    history, first_score = [(0, 0.0)], climbs[0].scores[0][1]
    for climb in climbs:
        steps_before = history[-1][0]
        history += [(steps_before + step, score - first_score) for step, score in climb.scores[1:]]
    return history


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
        paths = [_fixed_point(start, batches, contrast, rest) for start in starts]
        best = max(_climb(next(path), path, held, PATIENCE, 5) for path in paths)
        found, converged = np.vstack([found, best.rows]), converged and best.converged
    return nearest_rotation(found), converged


def _split(z: np.ndarray, rng: np.random.Generator) -> tuple[Batches, np.ndarray]:
    """Shuffled cache-sized batches to fit on, and a tenth of the vectors held out."""
    d, n = z.shape
    held = held_out(n, 10) if n >= 100 else np.ones(n, bool)
    fitted = np.flatnonzero(~held) if n >= 100 else np.arange(n)
    count = _MINIBATCHES * max(1, round(len(fitted) / _MINIBATCHES / max(2**16 // d, 1000))) if n >= 5000 else 1
    batch_of = rng.permutation(len(fitted)) % count
    parts = [fitted[batch_of == batch] for batch in range(count)]
    *batches, held_vectors = (z.take(part, 1).astype(np.float32, copy=False) for part in [*parts, np.flatnonzero(held)])
    return batches, held_vectors


def _update(rows: np.ndarray, batches: Batches, contrast: int) -> np.ndarray:
    """FastICA's new rows, E g(u) z' - E g'(u) w, up to scale and with the old rows' signs."""
    single, total = rows.astype(np.float32), np.zeros(rows.shape)
    for batch in batches:
        u = single @ batch
        apply_score(u, contrast)
        total += u @ batch.T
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
    rows: np.ndarray, batches: Batches, contrast: int, minibatches: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """FastICA's turn, taken on minibatches with Nesterov momentum; yields after each pass over the data.

    The plain step assumes independent sources. Where they share a variance it is ten times too short.
    """
    velocity = np.zeros_like(rows)
    while True:
        for part in np.array_split(rng.permutation(len(batches)), minibatches):
            relative = _update(rows, [batches[index] for index in part], contrast) @ rows.T
            turn = (relative - relative.T) / (np.add.outer(relative.diagonal(), relative.diagonal()) + 1e-30)
            rows, velocity = turned(rows, velocity, turn)
        yield rows


def _climb(start: np.ndarray, path: Iterator[np.ndarray], held: np.ndarray, patience: int, every: int) -> _Summit:
    """Follow `path` until `patience` more steps gain nothing, and give the rows that did best held out."""

    def summit(rows: np.ndarray) -> _Summit:
        return _Summit(-float(spacing_entropy(rows.astype(np.float32) @ held).mean()) / LN2, rows, True)

    best, rows, iteration = summit(start), start, 0
    records, scores = [best.score], [(0, best.score)]
    for iteration, rows in enumerate(islice(path, MOST_ITERATIONS), 1):
        if iteration % every == 0:
            latest = summit(rows)
            best = max(best, latest)
            records.append(best.score)
            scores.append((iteration, latest.score))
            if iteration >= patience and best.score - records[-1 - patience // every] < TOLERANCE_BITS:
                return replace(best, scores=scores)
    if iteration == MOST_ITERATIONS:
        return replace(best, converged=False, scores=scores)
    at_rest = summit(rows)
    return replace(at_rest, scores=[*scores, (iteration, at_rest.score)] if iteration % every else scores)
