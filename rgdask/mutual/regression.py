"""Taking out of columns what a third group predicts of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.information.copula import normal_grid
from rgdask.information.entropy import spacing_entropy
from rgdask.information.kdtree import nearest_neighbors
from rgdask.information.rows import RowStructure
from rgdask.mutual.column_sets import ColumnSet, sets_of_arrays, standardized, whitening
from rgdask.mutual.effects import Effects
from rgdask.mutual.functions import Dictionary, chosen
from rgdask.numerics import evenly
from rgdask.signals.dither import dither_rows

_ALIKE = 0.99  # the correlation of values with their normal scores
_LIBERAL = 7.0  # a function that is wrongly left out does more harm than one that is wrongly taken
_SCALE_STEPS = 5
_NORMAL_ENTROPY = (np.log(2 * np.pi) + 1) / 2
_DISTINCT = 0.02  # the share of different values below which a column is too coarse to have a scale
# Shares of a residual's variance that differ between near rows. Noise gives 1, give or take 0.16. The
# test fails with little on both sides, and a side that has none shares nothing.
_LITTLE_NOISE, _NO_NOISE = 0.45, 0.05
_FEWEST_COMPARED, _MOST_COMPARED = 80, 4000  # rows. Near rows come in twos, so the fewest are 40 pairs.
_MOST_NEAR = 12  # features, beyond which no two rows are near
_MOST_TARGETS = 2  # columns of each group whose directions are looked for


def _sizes(values: np.ndarray) -> np.ndarray:
    """Return logarithms that change as that of the scale does, and that values near 0 do not rule."""
    sizes = np.abs(values)
    return np.asarray(1.3 * np.log(sizes + (0.2 * np.median(sizes[:: len(sizes) // 2048 + 1]) + 1e-12)))


def _basis(entries: np.ndarray, targets: np.ndarray, worth: float, least: float | None) -> np.ndarray:
    """White functions that predict the targets."""
    basis = entries[chosen(entries, 0, standardized(targets), worth, least) if len(entries) else []].astype(float)
    return whitening(basis) @ basis if len(basis) else basis


@dataclass(frozen=True)
class _Predictors:
    effects: Effects
    entries: np.ndarray  # what the effects leave of a dictionary's
    rows: RowStructure

    @classmethod
    def of(cls, entries: np.ndarray, effects: Effects, rows: RowStructure) -> "_Predictors":
        left = effects.removed_from(entries)
        return cls(effects, standardized(left[left.var(axis=1) > 1e-5]), rows)

    def fit(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The residuals, the functions that were chosen, and the independent rows that were used up."""
        left, spent = self.effects.removed_from(targets), self.effects.spent(self.rows)
        basis = _basis(self.entries, left, self.rows.independent - spent, _LIBERAL)
        return (left - (left @ basis.T / self.rows.count) @ basis).round(12), basis, spent + len(basis)


@dataclass(frozen=True)
class Regression:
    """On functions of `given`, which are found for x and y together."""

    x: ColumnSet
    y: ColumnSet
    given: ColumnSet
    rows: RowStructure

    @cached_property
    def _dictionary(self) -> np.ndarray:
        """Its standardised entries.

        An effect may be simple in the units that the columns have, or in their normal scores. So both are offered.
        """
        given = self.given
        values = np.vstack([given.values, given.labels.features]) if given.has_labels else given.values
        # Where the two are alike the values are better, since ranking adds noise.
        alike = not given.numbers or np.mean(given.values * given.numbers.features, axis=1).min() > _ALIKE
        versions = [values, given.features][: 2 - alike]
        targets = [own[:_MOST_TARGETS] for group in (self.x, self.y) for own in (group.values, group.features)]
        aims, rng = standardized(np.vstack(targets).clip(-6, 6)), self.rows.rng("given")
        dictionaries = [Dictionary.towards(own, aims, self.rows.independent, rng) for own in versions]
        entries = np.concatenate([dictionary.of(own) for dictionary, own in zip(dictionaries, versions, strict=True)])
        return standardized(entries)

    @cached_property
    def _for_means(self) -> "_Predictors":
        return _Predictors.of(self._dictionary, Effects.of(self.given, self.rows), self.rows)

    def residuals(self, targets: np.ndarray) -> tuple[np.ndarray, float]:
        """Of centred targets; and the independent rows that this uses up."""
        effects = Effects.of(self.given, self.rows, with_bins=True)
        left, _, spent = _Predictors.of(self._dictionary, effects, self.rows).fit(targets)
        return left, spent

    def _for_scale(self, sizes: np.ndarray) -> np.ndarray:
        """No function unless the scale truly varies, since the noise of a fitted one would tell of the third group."""
        return _basis(self._dictionary, sizes[None], self.rows.independent, None)

    def _gaussianized(self, column: np.ndarray) -> tuple[np.ndarray, float]:
        """Less its conditional mean, and over its conditional scale, whose geometric mean is 1."""
        (unscaled,), basis, spent = self._for_means.fit(column[None])
        left, log_scales, for_scale = unscaled, np.zeros(len(column)), self._for_scale(_sizes(unscaled))
        basis = np.vstack([np.ones(len(column)), basis, self.given.values, column - unscaled])
        for step in range(_SCALE_STEPS * bool(len(for_scale))):
            log_scales += (for_scale @ _sizes(left) / len(column)) @ for_scale
            weighted, scaled = basis * np.exp(-log_scales), unscaled * np.exp(-log_scales)
            left = scaled - np.linalg.lstsq(weighted @ weighted.T, weighted @ scaled)[0] @ weighted
            if step % 2:
                for_scale = self._for_scale(log_scales + _sizes(left))
                log_scales = (for_scale @ log_scales / len(column)) @ for_scale
        return left, spent

    def _freed(self, column: ColumnSet) -> tuple[np.ndarray, float]:
        """From its normal scores or its values, whichever the third group explains more of."""
        tried = [(_NORMAL_ENTROPY, self._gaussianized(normal_grid(self.rows.count)[column.places[0]]))]
        if column.ranked[0].levels > _DISTINCT * self.rows.count:
            values = dither_rows(column.values, self.rows.seed)
            tried.append((spacing_entropy(values)[0], self._gaussianized(values[0])))
        return max(tried, key=lambda own: own[0] - spacing_entropy(own[1][0][None])[0])[1]

    @cached_property
    def leaves_no_noise(self) -> bool:
        """Return whether `given` determines x or y, so that the residuals are only the fit's own errors.

        Noise differs between two rows however near they are in `given`, and the error of a fit does not.
        """
        some = evenly(self.rows.count, _MOST_COMPARED)
        distances, nearest = nearest_neighbors(self.given.features[:_MOST_NEAR, some], 1, self.rows.at(some).spans)
        closest, neighbours = np.argsort(distances[:, 0])[: max(len(some) // 10, _FEWEST_COMPARED)], some[nearest[:, 0]]

        def share(values: np.ndarray, residuals: np.ndarray, here: np.ndarray, there: np.ndarray) -> float:
            steps = np.sum((values[:, here] - values[:, there]) ** 2, axis=1)
            sizes = np.sum(residuals[:, here] ** 2 + residuals[:, there] ** 2, axis=1)
            return float(np.max(steps / (sizes + 1e-12), initial=0))

        def share_of_noise(side: ColumnSet) -> float:
            of_numbers = share(side.values, side.values, some[closest], neighbours[closest]) if side.numbers else 0
            if not side.labels:
                return of_numbers
            # The noise of labels may lie in a few rows about a boundary, so all rows are compared.
            labels = side.labels.features
            return max(of_numbers, share(labels, self._for_means.fit(labels)[0], some, neighbours))

        shares = [share_of_noise(side) for side in self.freed[:2]]
        return max(shares) < _LITTLE_NOISE or min(shares) < _NO_NOISE

    @cached_property
    def freed(self) -> tuple[ColumnSet, ColumnSet, float]:
        """x and y with their numbers Gaussianized given the third, which changes no conditional information.

        Also gives the most independent rows that one used up.
        """
        each = [[self._freed(own.only([at])) for at in range(len(own))] for own in (self.x.numbers, self.y.numbers)]
        parts = [np.reshape([left for left, _ in own], (-1, self.rows.count)) for own in each]
        spent = max((count for own in each for _, count in own), default=0)
        freed = sets_of_arrays(parts, self.rows.seed + 1) if any(map(len, parts)) else [self.x.only([])] * 2
        return freed[0] + self.x.labels, freed[1] + self.y.labels, spent
