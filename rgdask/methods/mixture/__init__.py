"""A mixture of RGs, trained by stepwise EM (Cappé and Moulines 2009) on fresh minibatches of the whole corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from rgdask import costs
from rgdask.methods.base import OWN_SUM, Method, Statistic, joined, share_of_draw
from rgdask.methods.frame import Frame
from rgdask.methods.mixture import em
from rgdask.methods.mixture.beginning import few_of, first_mixture, flips_and_turns, refined
from rgdask.methods.mixture.density import StudentMixture
from rgdask.methods.mixture.spreading import Spreads, spread, spreads_of
from rgdask.methods.model import History, Model
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.vectors import Vectors
from rgdask.numerics import LN2, stream
from rgdask.settings import Count
from rgdask.sums import add_all

_RATE = 0.6  # the newest minibatch's share of the running sums, until they cool
_COOLING = 0.3  # of all steps
_CHECKED_EVERY = 5
_STEPS_FOR_ONE = 12
_TOLERANCE_BITS = 0.0002  # per component, over two checks
_RUNS, _FOLDS = 160, 10  # held-out vectors lie in long runs, since neighbouring patches overlap
_RUN_OF_ROWS = 16  # in a table, where a long run could be a whole class
_VECTORS_PER_SHAPE = 512  # in a minibatch
_MOST_PARAMETERS = 2**23


def _is_held(vectors: Vectors) -> np.ndarray:
    assert vectors.places is not None
    runs = max(_RUNS, vectors.population.size // _RUN_OF_ROWS * vectors.as_stored)
    return vectors.places * runs // vectors.population.size % _FOLDS == _FOLDS // 2


@dataclass(frozen=True)
class Split(Statistic):
    """A sample of centred vectors to begin from, and those that are held out until the training cools."""

    seed: int

    @staticmethod
    def size(d: int) -> int:
        return min(2**17, 2**23 // d)

    def of(self, vectors: Vectors, frame: Frame) -> dict[str, list[np.ndarray]]:
        drawn = share_of_draw(vectors, frame, self.size(len(frame.mean)), self.seed, "mixture")
        held = _is_held(drawn)
        return {"fitted": [drawn.pick(~held).array(frame.mean)], "held": [drawn.pick(held).array(frame.mean)]}


@dataclass(frozen=True)
class Training:
    mixture: StudentMixture
    spreads: Spreads
    sums: em.Sums | None = None  # for one vector, as a running mean
    worth: float = 0.0  # the vectors that such a mean stands for
    scores: History = ()  # of the held-out vectors, in bits per component, from the first mixture on
    steps: int = 0
    cooling_from: int | None = None
    stalled: bool = False  # whether it cools because the held-out vectors gained no more


class Mixture(Method):
    n_components: Annotated[Count, Field(le=2**14)] = 64
    tie: bool = False
    patch_size: Count | None = None
    max_iter: Annotated[Count, Field(le=5000)] = 100

    long_name = "a mixture of Student t distributions, trained by stepwise EM"
    history_step = "minibatch"
    style = "#6A3D9A", "*"
    most_blocks = 64
    products = 64

    def for_windows(self, neighborhood: Neighborhood) -> Self:
        first, *others = neighborhood.windows
        if first.height == 1 and not others:  # the rows of a table
            return self
        is_square = first.height > 1 and all(own.height == own.width == first.height for own in neighborhood.windows)
        return self.changed(tie=self.tie and is_square, patch_size=first.height)

    def needs(self) -> Sequence[Statistic]:
        return [Split(self.random_state), OWN_SUM]

    def minibatch(self, state: Training | None) -> int:
        return (self.max_samples or max(2**15, _VECTORS_PER_SHAPE * len(state.mixture.nus))) if state else 0

    def gather(self, state: Training, vectors: Vectors, frame: Frame) -> em.Sums | None:
        vectors = vectors.pick(~_is_held(vectors)) if state.cooling_from is None else vectors
        z = [_whitened(batch, frame, state.spreads) for batch in vectors.batches(frame.mean)]
        return em.expected(state.mixture, np.concatenate(z, axis=1)) if z else None

    def update(self, frame: Frame, state: Training | None, *sums: Any) -> Training | Model:
        sample, latest = sums
        if state is None:
            return self._begun(frame, joined(sample["fitted"]), joined(sample["held"]))
        state = _stepped(state, latest, frame.count) if latest else replace(state, steps=state.steps + 1)
        if state.steps >= self.max_iter or state.steps - (state.cooling_from or np.inf) >= _COOLING * state.steps:
            history = [(step, score - state.scores[0][1]) for step, score in state.scores]
            density = replace(state.mixture, minibatches=state.steps)
            return replace(frame.whitened(), density=density, converged=state.stalled, history=history)
        if state.cooling_from is not None:
            return state
        is_last = state.steps >= (1 - _COOLING) * self.max_iter
        if state.steps % _CHECKED_EVERY and not is_last:
            return state
        held = _whitened(joined(sample["held"]).copy(), frame, state.spreads)
        scores = [*state.scores, (state.steps, float(_bits(state.mixture, held).mean()))]
        trained = [score for _, score in scores[1:]]
        stalled = len(trained) > 2 and max(trained[-2:]) < max(trained[:-2]) + _TOLERANCE_BITS
        return replace(state, scores=scores, cooling_from=state.steps if stalled or is_last else None, stalled=stalled)

    def _begun(self, frame: Frame, x: np.ndarray, held_x: np.ndarray) -> Training | Model:
        d, spreads, rng = len(frame.pca.matrix), spreads_of(x), stream(self.random_state, "mixture")
        z, held = (_whitened(own.copy(), frame, spreads) for own in (x, held_x if held_x.size else x))
        unturned = np.eye(d + 1)[None]
        turns = flips_and_turns(frame, self.patch_size) if self.tie else unturned
        simplest = refined(first_mixture(z, held, frame, 1, unturned, rng), few_of(z), 8)
        most = min(
            self.n_components // len(turns),
            frame.count // (4 * d + 16),
            2 * _MOST_PARAMETERS // (d + 1) ** 2,
            z.shape[1],
        )
        shapes = _supported(z, held, frame, max(most, 1), turns, simplest, rng)
        if not shapes:  # one component, which a few steps on the sample settle
            density = refined(simplest, np.hstack([z, held]), min(self.max_iter, _STEPS_FOR_ONE))
            return replace(frame.whitened(), density=density, converged=self.max_iter >= _STEPS_FOR_ONE)
        first = first_mixture(z, held, frame, shapes, turns, rng)
        return Training(first, spreads, scores=[(0, float(_bits(first, held).mean()))])

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        each = (self.n_components + 32) * d * d / 2 * costs.MULTIPLY_AND_ADD + 20 * costs.HANDLE_A_VECTOR
        batch = self.max_samples or max(2**15, _VECTORS_PER_SHAPE * self.n_components // (8 if self.tie else 1))
        return float(np.minimum(vectors, batch).sum() * self.max_iter * each)

    def bytes_to_fit(self, d: int, vectors: int) -> float:
        return 24 * min(vectors, Split.size(d)) * d + 50 * min(self.n_components * d * d / 2, _MOST_PARAMETERS)


def _whitened(centred: np.ndarray, frame: Frame, spreads: Spreads) -> np.ndarray:
    return frame.pca.forward(spread(centred, spreads))[0]


def _bits(mixture: StudentMixture, held: np.ndarray) -> np.ndarray:
    return mixture.log_density(held, np.float32) / len(held) / LN2


def _supported(
    z: np.ndarray,
    held: np.ndarray,
    frame: Frame,
    most: int,
    turns: np.ndarray,
    simplest: StudentMixture,
    rng: np.random.Generator,
) -> int:
    """How many shapes the data bears: more while the held-out vectors gain; 0 if one component will do.

    A sample can vouch for only so many. If it wants all those, a corpus that is larger gets `most`.
    """
    vouched, best, before = min(most, 16), 0, _bits(simplest, held)
    few = few_of(z)
    tried = {min(shapes, vouched) for shapes in ((2, 3, 4, 6, 8, 16) if z.size < 2**16 else (2, 4, 16))}
    for shapes in sorted(tried, reverse=frame.count > 4 * z.shape[1]):
        after = _bits(refined(first_mixture(few, held, frame, shapes, turns, rng), few, 6), held)
        errors = 3 if best else 2  # Several sizes are tried against a mixture that may be right already.
        if (after - before).mean() > errors * (after - before).std() / np.sqrt(len(after)):
            best, before = shapes, after
        if best == vouched:
            break
    return best and (most if best == vouched else min(most, best * max(1, frame.count // few.shape[1])))


def _stepped(state: Training, latest: em.Sums, corpus: int) -> Training:
    """While it cools the rate falls, so that the last minibatches are averaged."""
    cooled, count = 0 if state.cooling_from is None else state.steps - state.cooling_from, latest["counts"].sum()
    rate = 1 / (1 / _RATE + cooled / 3) if state.sums and count < 0.8 * corpus else 1
    kept = {name: (1 - rate) * own for name, own in (state.sums or {}).items()}
    sums = add_all([{name: np.multiply(own, rate / count, dtype=float) for name, own in latest.items()}, kept])
    worth = min(1 / (rate**2 / count + (1 - rate) ** 2 / (state.worth or 1)), corpus)
    mixture = em.maximised(sums, worth, state.mixture.turns)
    return replace(state, mixture=mixture, sums=sums, worth=worth, steps=state.steps + 1)
