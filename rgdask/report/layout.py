"""Arranging panels in a figure that is as wide as two columns of a journal."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.2  # inches
_WIDEST_COLUMN = 3.2
_MOST_COLUMNS = 3


def grid(
    rows: int, columns: int, height: float, widest_column: float = _WIDEST_COLUMN, **options: bool
) -> tuple[Figure, np.ndarray]:
    """Return a figure with a (row, column) array of axes. `options` go to `subplots`."""
    figure = Figure(figsize=(min(WIDTH, widest_column * columns), height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)  # type: ignore[call-overload]


def full_rows(count: int, row_height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with so many axes. A row that has fewer has wider ones, so that no slot is empty."""
    lengths = [len(row) for row in np.array_split(range(count), math.ceil(count / _MOST_COLUMNS))]
    figure = Figure(figsize=(min(WIDTH, _WIDEST_COLUMN * lengths[0]), row_height * len(lengths)), layout="constrained")
    slots, axes = figure.add_gridspec(len(lengths), math.lcm(*lengths)), []
    for row, length in enumerate(lengths):
        span = slots.ncols // length
        axes += [figure.add_subplot(slots[row, start : start + span]) for start in range(0, slots.ncols, span)]
    return figure, axes


def side_by_side(draw: Callable[..., Axes], panels: list[dict[str, Any]]) -> Figure:
    """Return a figure with a plot for each of these sets of keywords, and one legend for them all."""
    figure, axes = full_rows(len(panels), 2.6)
    handles: dict[str, Any] = {}
    for ax, panel in zip(axes, panels, strict=True):
        lines, labels = draw(ax, **panel).get_legend_handles_labels()
        handles |= dict(zip(labels, lines, strict=True))
        ax.get_legend().remove()  # type: ignore[union-attr]
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=6)
    return figure
