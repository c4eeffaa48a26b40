"""Taking out of columns what a third group predicts of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rgdask.information.copula import normal_grid
from rgdask.information.entropy import spacing_entropy
from rgdask.mutual.estimate import Rows
from rgdask.mutual.functions import Dictionary, chosen
from rgdask.mutual.groups import Group, groups_of_arrays, standardized, whitening
from rgdask.signals.dither import dither_rows

_ALIKE = 0.99  # the correlation of values with their normal scores
_LIBERAL = 7.0  # a function that is wrongly left out does more harm than one that is wrongly taken
_SCALE_STEPS = 5
_NORMAL_ENTROPY = np.log(2 * np.pi * np.e) / 2
_DISTINCT = 0.02  # the share of different values below which a column is too coarse to have a scale
_MOST_TARGETS = 2  # columns of each group whose directions are looked for


def _values(group: Group) -> np.ndarray:
    """Of its columns of numbers, turned as their ranks are."""
    own = [
        ranked.sign * column.values for column, ranked in zip(group.numbers.columns, group.numbers.ranked, strict=True)
    ]
    return standardized(np.reshape(own, (len(own), group.rows)))


def _sizes(values: np.ndarray) -> np.ndarray:
    """Logarithms that change as that of the scale does, and that values near 0 do not rule."""
    return np.asarray(1.3 * np.log(np.abs(values) + 0.2 * np.median(np.abs(values)) + 1e-12))


@dataclass(frozen=True)
class Regression:
    """On functions of `given`, which are found for x and y together."""

    x: Group
    y: Group
    given: Group
    rows: Rows

    @cached_property
    def _dictionary(self) -> tuple[np.ndarray, int]:
        """The standardised entries, and how many of them are linear.

        An effect may be simple in the units that the columns have, or in their normal scores. So both are offered.
        """
        given = self.given
        values = np.vstack([_values(given), given.labels.features]) if given.has_labels else _values(given)
        # Where the two are alike the values are better, since ranking adds noise.
        alike = not given.numbers or np.mean(_values(given) * given.numbers.features, axis=1).min() > _ALIKE
        versions = [values, given.features][: 2 - alike]
        targets = [own[:_MOST_TARGETS] for group in (self.x, self.y) for own in (_values(group), group.features)]
        aims, rng = standardized(np.vstack(targets).clip(-6, 6)), self.rows.rng("given")
        dictionaries = [Dictionary.towards(own, aims, self.rows.worth, rng) for own in versions]
        entries = np.concatenate([dictionary.of(own) for dictionary, own in zip(dictionaries, versions, strict=True)])
        return standardized(entries), len(dictionaries[0].linear)

    def _basis(self, targets: np.ndarray, least: float | None = _LIBERAL, with_linear: bool = True) -> np.ndarray:
        """White functions that predict the targets."""
        entries, linear = self._dictionary
        taken = chosen(entries, linear * with_linear, standardized(targets), self.rows.worth, least)
        basis = entries[taken].astype(float)
        return whitening(basis) @ basis if taken else basis

    def residuals(self, targets: np.ndarray) -> tuple[np.ndarray, int]:
        """Of centred targets; and the number of functions that were taken out."""
        basis = self._basis(targets)
        return targets - (targets @ basis.T / self.rows.count) @ basis, len(basis)

    def _gaussianized(self, column: np.ndarray) -> tuple[np.ndarray, int]:
        """Less its conditional mean, and over its conditional scale, whose geometric mean is 1."""
        basis = np.vstack([np.ones(len(column)), self._basis(column[None])])
        left, log_scales = column - (basis @ column / len(column)) @ basis, np.zeros(len(column))
        # Only a scale that truly varies is divided out, since the noise of a fitted one would tell of the third group.
        for_scale = self._basis(_sizes(left)[None], least=None, with_linear=False)
        for step in range(_SCALE_STEPS * bool(len(for_scale))):
            log_scales += (for_scale @ _sizes(left) / len(column)) @ for_scale
            weighted, scaled = basis * np.exp(-log_scales), column * np.exp(-log_scales)
            left = scaled - np.linalg.lstsq(weighted @ weighted.T, weighted @ scaled)[0] @ weighted
            if step % 2:
                for_scale = self._basis((log_scales + _sizes(left))[None], least=None, with_linear=False)
                log_scales = (for_scale @ log_scales / len(column)) @ for_scale
        return left, len(basis) - 1

    def _freed(self, column: Group) -> tuple[np.ndarray, int]:
        """From its normal scores or its values, whichever the third group explains more of."""
        tried = [(_NORMAL_ENTROPY, self._gaussianized(normal_grid(self.rows.count)[column.places[0]]))]
        if column.ranked[0].levels > _DISTINCT * self.rows.count:
            values = dither_rows(_values(column), self.rows.seed)
            tried.append((spacing_entropy(values)[0], self._gaussianized(values[0])))
        return max(tried, key=lambda own: own[0] - spacing_entropy(own[1][0][None])[0])[1]

    @cached_property
    def freed(self) -> tuple[Group, Group, int]:
        """x and y with their numbers Gaussianized given the third, which changes no conditional information.

        Also gives the most functions that were taken out of one.
        """
        each = [[self._freed(own.only([at])) for at in range(len(own))] for own in (self.x.numbers, self.y.numbers)]
        parts = [np.reshape([left for left, _ in own], (-1, self.rows.count)) for own in each]
        spent = max((count for own in each for _, count in own), default=0)
        freed = groups_of_arrays(parts, self.rows.seed + 1) if any(map(len, parts)) else [self.x.only([])] * 2
        return freed[0] + self.x.labels, freed[1] + self.y.labels, spent
