"""How much multi-information a fitted estimator removes."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rgdask.api import tables
from rgdask.api.columns import Arguments
from rgdask.api.outside import as_model
from rgdask.api.results import Bits
from rgdask.api.tables import TableLike
from rgdask.api.transform import Transform
from rgdask.errors import InputError
from rgdask.information.assumptions import Assumptions
from rgdask.information.chance import chance_nats, check_chance
from rgdask.information.columns import coded, columns_of
from rgdask.information.entropy import entropy_of_sorted, sorted_quickly, spacing_entropy
from rgdask.information.memory import Series, describe_rows
from rgdask.information.rows import FEWEST_ROWS
from rgdask.measures.base import check_density
from rgdask.measures.delta_i import REDUCES, delta_i_of
from rgdask.methods.model import Model
from rgdask.numerics import LN2
from rgdask.signals.dither import are_quantised, atom_bits, dither_rows

_RUN = 16  # values, over which a gap is averaged


def delta_i(
    estimator: object, x: TableLike, *, groups: Any = None, series: Series = "auto", random_state: int = 0
) -> Bits:
    """Estimate the multi-information that a fitted estimator removes from the rows of `x`, in bits per component.

    Parameters
    ----------
    estimator
        One of ours, or any other that is linear, has `log_det_jacobian`, or has `score_samples`; or a Pipeline of
        those. From a density alone comes what Gaussianizing by that density removes at least.
    x
        A (sample, component) array. Large input is measured on a seeded sample of 2**26 values, and quantised
        columns are dithered by one step. Columns that a fit of ours found redundant are left out.
    groups, series
        As for `mutual_information`.
    random_state
        The seed of the sample and the dither.

    Returns
    -------
    float
        The bits, with the attribute `assumptions`.

    Raises
    ------
    InputError
        Where the data has no ΔI, or the estimator gives none.
    """
    names = tables.column_names(x)
    columns, group_of_row, dropped = _sample(x, groups, random_state)
    columns, entropies, atoms, gaps = _with_densities(columns, random_state)
    if isinstance(estimator, Transform):
        check_is_fitted(estimator)
        tables.check_columns(x, estimator._labels)
    model = estimator.model_ if isinstance(estimator, Transform) else as_model(estimator, columns.astype(float), names)
    if model.discarded:
        raise InputError(REDUCES)
    if len(columns) != len(model.mean):
        raise InputError(f"x has {len(columns)} columns, but the estimator was fitted on {len(model.mean)}")
    centred = columns if _float32_resolves(model, gaps) else columns.astype(float, copy=False)
    centred -= model.mean[:, None]
    check_density(centred, model, atoms, names)
    kept = model.without_redundant(centred)
    rows = describe_rows([[column] for column in columns_of(kept)], series, random_state, groups=group_of_row)
    chance = chance_nats(kept, rows)
    removed = float(delta_i_of(centred, [model], entropies, overwrite=True)[0])
    check_chance(removed * LN2, chance)
    return Bits.of(removed, Assumptions.of(columns_of(columns, names), rows, dropped))


def _sample(x: TableLike, groups: Any, seed: int) -> tuple[np.ndarray, np.ndarray | None, dict[str, int]]:
    """Draw complete rows as (component, vector). Also return their groups, and how many rows were left out."""
    table = tables.with_known_rows(tables.as_table(x))
    if groups is not None:  # They ride along as a last column, so that the same rows are drawn of both.
        codes = Arguments({"x": x}, groups).groups()
        table = tables.unwrapped(np.concatenate([table, np.asarray(codes)[:, None]], axis=1))
    drawn = min(len(table), tables.MOST_VALUES // table.shape[1])
    columns = tables.sample_of(table, drawn, seed, np.float32 if table.dtype == np.float32 else np.float64)
    if columns.shape[1] < FEWEST_ROWS:
        raise InputError(f"{columns.shape[1]} complete rows are too few for an estimate; rows are samples")
    dropped = {"not drawn": len(table) - drawn, "incomplete": drawn - columns.shape[1]}
    if groups is None:
        return columns, None, dropped
    columns = columns.take(np.argsort(columns[-1], kind="stable"), axis=1)
    return columns[:-1], coded(columns[-1]) if np.ptp(columns[-1]) else None, dropped


def _float32_resolves(model: Model, gaps: np.ndarray) -> bool:
    """Centring and mixing round by a column's whole size, which would blur a tight cluster or a narrow peak in it."""
    size = np.abs(model.mean) + np.linalg.norm(model.linear.mixing, axis=1)
    return model.single_precision and bool((gaps > np.finfo(np.float32).eps * size).all())


def _with_densities(columns: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    """The columns, dithered if quantised; and each one's entropy, `atom_bits`, and gap where it is densest.

    Most need one sort for all that.
    """
    (entropies, atoms, gaps), quantised = np.zeros((3, len(columns))), np.zeros(len(columns), bool)
    for at, ordered in enumerate(map(sorted_quickly, columns[:, None])):
        (entropies[at],), (quantised[at],) = entropy_of_sorted(ordered), are_quantised(ordered)
        gaps[at] = np.diff(ordered[0, ::_RUN]).min() / _RUN
    if quantised.any():
        columns = columns.astype(float, copy=False)
        atoms[quantised], columns[quantised] = atom_bits(columns[quantised]), dither_rows(columns[quantised], seed)
        entropies[quantised] = spacing_entropy(columns[quantised], sort=sorted_quickly)
    return columns, entropies, atoms, gaps
