"""How much multi-information a fitted estimator removes."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rgdask.api import tables
from rgdask.api.outside import as_model
from rgdask.api.tables import TableLike
from rgdask.api.transform import Transform
from rgdask.errors import InputError
from rgdask.information.entropy import entropy_of_sorted, sorted_quickly, spacing_entropy
from rgdask.information.series import Series
from rgdask.measures.base import check_density
from rgdask.measures.delta_i import REDUCES, SLOW_SERIES, chance_bits, delta_i_of, is_chance
from rgdask.methods.model import Model
from rgdask.signals.dither import are_quantised, atom_bits, dither_rows


def delta_i(estimator: object, x: TableLike, *, series: Series = "auto", random_state: int = 0) -> float:
    """The multi-information that a fitted estimator removes from the rows of `x`, in bits per component.

    Parameters
    ----------
    estimator
        One of ours, or any other that is linear, has `log_det_jacobian`, or has `score_samples`; or a Pipeline of
        those. From a density alone comes what Gaussianizing by that density removes at least.
    x
        A (sample, component) array. Large input is measured on a seeded sample of 2**26 values, and quantised
        columns are dithered by one step. Columns that a fit of ours found redundant are left out.
    series
        As for `multi_information`.
    random_state
        The seed of the sample and the dither.

    Raises
    ------
    InputError
        Where the data has no ΔI, or the estimator gives none.
    """
    names = tables.column_names(x)
    columns = tables.sample_for_estimate(x, tables.MOST_VALUES, random_state, keeps_float32=True)
    columns, entropies, atoms = _with_densities(columns, random_state)
    if isinstance(estimator, Transform):
        check_is_fitted(estimator)
        tables.check_columns(x, estimator._labels)
    model = estimator.model_ if isinstance(estimator, Transform) else as_model(estimator, columns.astype(float), names)
    if model.discarded:
        raise InputError(REDUCES)
    if len(columns) != len(model.mean):
        raise InputError(f"x has {len(columns)} columns, but the estimator was fitted on {len(model.mean)}")
    centred = columns if _float32_resolves(model, entropies, columns.shape[1]) else columns.astype(float, copy=False)
    centred -= model.mean[:, None]
    check_density(centred, model, atoms, names)
    chance = chance_bits(centred, model, series)
    removed = float(delta_i_of(centred, [model], entropies, overwrite=True)[0])
    if is_chance(removed, chance):
        raise InputError(SLOW_SERIES)
    return removed


def _float32_resolves(model: Model, entropies: np.ndarray, count: int) -> bool:
    """Centring and mixing round by a column's deviation, and where its tails are long that blurs the rest of it."""
    rounding = np.finfo(np.float32).eps * np.linalg.norm(model.linear.mixing, axis=1)
    return model.single_precision and bool((np.exp(entropies) / count > 2 * rounding).all())


def _with_densities(columns: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With the quantised ones dithered; their entropies; and their `atom_bits`. Most need one sort for all that."""
    entropies, atoms, quantised = np.empty(len(columns)), np.zeros(len(columns)), np.zeros(len(columns), bool)
    for at, ordered in enumerate(map(sorted_quickly, columns[:, None])):
        (entropies[at],), (quantised[at],) = entropy_of_sorted(ordered), are_quantised(ordered)
    if quantised.any():
        columns = columns.astype(float, copy=False)
        atoms[quantised], columns[quantised] = atom_bits(columns[quantised]), dither_rows(columns[quantised], seed)
        entropies[quantised] = spacing_entropy(columns[quantised])
    return columns, entropies, atoms
