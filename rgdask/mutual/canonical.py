"""Estimates from the functions of two groups that correlate most, learned on some rows and judged on the others.

No function of a group tells more than the group itself, so these are lower bounds.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from rgdask.information.estimate import HELD_OUT_CHANCE, Estimate
from rgdask.information.rows import RowStructure
from rgdask.methods.frame import fit_frame
from rgdask.methods.mixture.beginning import first_mixture, refined
from rgdask.mutual.column_sets import ColumnSet, sets_of_arrays, standardized, whitening
from rgdask.mutual.copulas import gaussian
from rgdask.mutual.critic import Component, judged_terms
from rgdask.mutual.functions import learned
from rgdask.neighborhoods.moments import Moments

_MOST_VARIATES, _MOST_TARGETS = 12, 6
_MOST_TAKEN_WHOLE = 4  # features of a group that a mixture is fitted to as they are
_MOST_COMPONENTS, _EM_STEPS = 16, 12
_FEWEST_TO_LEARN = 150  # independent rows


@dataclass(frozen=True)
class _Fold:
    fitted: np.ndarray
    held: np.ndarray
    x: np.ndarray  # the canonical variates of the fitted rows, and then of those held out
    y: np.ndarray


@dataclass(frozen=True)
class Canonical:
    x: ColumnSet
    y: ColumnSet
    rows: RowStructure

    @cached_property
    def can_learn(self) -> bool:
        """Return whether the rows are enough, and both sides vary in those that each fold is fitted to."""
        fits = (side.features[:, fitted] for fitted, _ in self.rows.folds() for side in (self.x, self.y))
        return self.rows.independent >= _FEWEST_TO_LEARN and all(np.ptp(values, axis=1).any() for values in fits)

    @cached_property
    def _folds(self) -> list[_Fold]:
        return [self._fold(at, *own) for at, own in enumerate(self.rows.folds())]

    def _fold(self, number: int, fitted: np.ndarray, held: np.ndarray) -> _Fold:
        """By turns, the functions of each side that predict the other's (Breiman and Friedman 1985)."""
        worth, rng = self.rows.independent_among(fitted), self.rows.rng("functions", number)
        a, b = self.x.features[:, fitted], self.y.features[:, fitted]
        white_a, white_b = (whitening(own, max(1, int(worth // 10))) @ own for own in (a, b))

        def first_targets(own: np.ndarray, other: np.ndarray) -> np.ndarray:
            leading = np.linalg.svd(own @ other.T)[0][:, :_MOST_TARGETS].T @ own
            return standardized(np.vstack([leading, np.log(np.square(own).mean(axis=0) + 0.1)]))

        f, of_a = learned(a, first_targets(white_b, white_a), worth, rng)
        leading = _canonical(of_a, white_b, worth)[0][:_MOST_TARGETS] @ of_a
        g, of_b = learned(b, np.vstack([leading, first_targets(white_a, white_b)]), worth, rng)
        left, right = _canonical(of_a, of_b, worth)
        if len(of_b) > len(white_b):
            f, of_a = learned(a, right[:_MOST_TARGETS] @ of_b, worth, rng)
            left, right = _canonical(of_a, of_b, worth)
        x, y = np.hstack([of_a, f.of(self.x.features[:, held])]), np.hstack([of_b, g.of(self.y.features[:, held])])
        return _Fold(fitted, held, left @ x, right @ y)

    def gaussian(self) -> Estimate:
        """Judge a copula of the variates. One can repeat another, as a square does, so each must add something."""
        terms = np.zeros(self.rows.count)
        for fold in self._folds:
            count, taken, best = len(fold.fitted), list[int](), 0.0
            some = np.arange(0, count, -(-count // 2000))
            for at in range(len(fold.x)):
                tried = np.ix_(np.array([*taken, at]), some)
                if (nats := self._copula(fold.x[tried], fold.y[tried], fold.fitted[some]).mean()) > best + 0.003:
                    taken, best = [*taken, at], nats
                if at - len(taken) >= 2:
                    break
            taken = [at for at in taken if np.cov(fold.x[at, count:], fold.y[at, count:])[0, 1] > 0]
            terms[fold.held] = self._copula(fold.x[taken, count:], fold.y[taken, count:], fold.held)
        return Estimate("canonical", terms, chance=HELD_OUT_CHANCE / self.rows.independent)

    def _copula(self, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        a, b = sets_of_arrays([x, y], self.rows.seed) if len(x) else (None, None)
        if not (a and b):
            return np.zeros(len(rows))
        return gaussian(a, b, self.rows.at(rows), may_saturate=False).terms

    def mixture(self) -> Estimate:
        terms, whole = np.zeros(self.rows.count), [len(own.features) <= _MOST_TAKEN_WHOLE for own in (self.x, self.y)]
        for at, (fitted, held) in enumerate(self.rows.folds()):
            x, y = (
                group.features[:, np.append(fitted, held)]
                if whole[side]
                else (self._folds[at].x, self._folds[at].y)[side]
                for side, group in enumerate((self.x, self.y))
            )
            count, rng = len(fitted), self.rows.rng("mixture", at)
            worth = self.rows.independent_among(fitted)
            components = [
                _tempered(own, len(x), worth) for own in _fitted_mixture(np.vstack([x, y])[:, :count], worth, rng)
            ]
            terms[held] = judged_terms(components, x[:, count:], y[:, count:], self.rows.at(held), may_saturate=False)
        return Estimate("mixture", terms, chance=HELD_OUT_CHANCE / self.rows.independent)


def _canonical(a: np.ndarray, b: np.ndarray, worth: float) -> tuple[np.ndarray, np.ndarray]:
    """For white features: the rows that give the variates whose correlation stands out from chance, or the first."""
    left, correlations, right = np.linalg.svd(a @ b.T / a.shape[1], full_matrices=False)
    count = np.clip(np.sum(correlations > (np.sqrt(len(a)) + np.sqrt(len(b)) + 2) / np.sqrt(worth)), 1, _MOST_VARIATES)
    return left.T[:count], right[:count]


def _fitted_mixture(values: np.ndarray, worth: float, rng: np.random.Generator) -> list[Component]:
    d, n = values.shape
    values = values + 1e-3 * rng.standard_normal(values.shape)  # so that no component is singular
    centred = values - (mean := values.mean(axis=1))[:, None]
    frame = fit_frame(Moments(n, mean, centred @ centred.T))
    z, count = frame.pca.forward(centred)[0], int(np.clip(worth / (6 * d + 50), 2, _MOST_COMPONENTS))
    # A start from gaps would add a third to the time, and the other estimators find clusters.
    first = first_mixture(z, z[:, :1000], frame, count, np.eye(len(z) + 1)[None], rng, try_gaps=False)
    mixture = refined(first, z, _EM_STEPS)
    components = []
    for at, log_weight in enumerate(special.log_softmax(mixture.log_weights.ravel())):
        matrix, offset = mixture.affine_map(at)
        mixing = frame.pca.mixing @ np.linalg.inv(matrix)
        components.append(Component(mean - mixing @ offset[:, 0], mixing @ mixing.T, mixture.nus[at], log_weight))
    return components


def _tempered(component: Component, p: int, worth: float) -> Component:
    """With the covariance of x with y shrunk by what chance explains of it, as James and Stein would."""
    scatter = component.scatter.copy()
    correlations = component.whitening(slice(p)) @ scatter[:p, p:] @ component.whitening(slice(p, None)).T
    kept = max(0, 1 - correlations.size / (worth * np.exp(component.log_weight) * np.sum(correlations**2) + 1e-9))
    scatter[:p, p:] *= kept
    scatter[p:, :p] *= kept
    return replace(component, scatter=scatter)
