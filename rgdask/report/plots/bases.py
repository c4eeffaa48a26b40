"""Plots of a linear method's basis functions: the columns of its mixing matrix."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from rgdask.corpus.kinds.images import RGB
from rgdask.errors import InputError
from rgdask.report.labels import as_typed, method_label, style_of
from rgdask.report.plots.common import GAUSSIAN, axes_or_current
from rgdask.report.shown import as_windows, shown_model
from rgdask.report.tuning import centres_and_widths
from rgdask.results.fits import choose_extent, choose_method
from rgdask.results.opening import kind_in
from rgdask.results.points import first_point

_MOST_SHOWN, _MOST_SIDE_BY_SIDE = 64, 4


def _mosaic(pictures: np.ndarray, across: int | None) -> np.ndarray:
    """From (picture, row, column, colour), by default about square, with NaN between them."""
    count, height, width, colours = pictures.shape
    across = across or math.isqrt(max(count * (height + 1) // (width + 1), 1) - 1) + 1
    down = -(-count // across)
    tiles = np.pad(pictures, [(0, down * across - count), (0, 1), (0, 1), (0, 0)], constant_values=np.nan)
    by_rows = tiles.reshape(down, across, height + 1, width + 1, colours).swapaxes(1, 2)
    return by_rows.reshape(down * (height + 1), -1, colours)[:-1, :-1]


def basis_functions(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    method: str = "ica",
    size: int | None = None,
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """Strongest first: an image's as pictures, a sound's as waveforms, and a table's as rows."""
    result = first_point(result)
    ax, method = axes_or_current(ax), choose_method(result, method)
    _, size = choose_extent(result, size, None)
    draw_vectors(result, ax, shown_model(result, method, size, band, item).linear.mixing, size)
    ax.set_title(method_label(method))
    return ax


def draw_vectors(result: xr.DataTree, ax: Axes, vectors: np.ndarray, size: int, across: int | None = None) -> None:
    kind, windows = kind_in(result), as_windows(result, vectors, size)
    signed: dict[str, Any] = {"vmin": -1, "vmax": 1, "interpolation": "none"}
    if kind.columns_are_variables:
        ax.imshow(windows[:_MOST_SHOWN, 0, 0], cmap="RdBu_r", aspect="auto", **signed)
        ax.set(xlabel="position in the vector", ylabel="" if across else "component")
        ax.locator_params(integer=True)
        if 0 < len(names := json.loads(result.attrs["features"]) or []) <= 16:
            ax.set_xticks(range(len(names)), [as_typed(name[:12]) for name in names], rotation=90, fontsize=6)
            ax.set_xlabel("")
        if across:
            ax.set_yticks([])
            ax.hlines(np.arange(across, len(windows), across) - 0.5, *ax.get_xlim(), colors="k", linewidths=0.8)
        return
    ax.set_axis_off()
    if kind.asked_rate() and windows.shape[1] == 1:
        _waveforms(ax, windows[:_MOST_SHOWN, 0, :, 0], across)
    elif kind.asked_rate():  # each as a cochleagram
        ax.imshow(_mosaic(windows[:_MOST_SHOWN, ::-1], across)[..., 0], cmap="RdBu_r", **signed)
    elif windows.shape[1] == len(RGB) and json.loads(result.attrs["bands"]) == RGB:
        ax.imshow(np.nan_to_num(_mosaic(np.moveaxis(windows, 1, -1), across) / 2 + 0.5, nan=1), interpolation="none")
    else:
        beside = np.concatenate(list(windows[:, :_MOST_SIDE_BY_SIDE].swapaxes(0, 1)), axis=2)
        ax.imshow(_mosaic(beside[..., None], across)[..., 0], cmap="gray", **signed)


def _waveforms(ax: Axes, functions: np.ndarray, across: int | None) -> None:
    across, times = across or math.isqrt(len(functions) // 2) or 1, np.linspace(0, 0.9, functions.shape[1])
    lines = [np.column_stack([times + at % across, 0.45 * own - at // across]) for at, own in enumerate(functions)]
    ax.add_collection(LineCollection(lines, colors="k", linewidths=0.5))
    ax.autoscale_view()


def bandwidths(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    method: str = "ica",
    size: int | None = None,
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """The bandwidth of each of a sound's basis functions against its centre frequency, beside the ear's."""
    result = first_point(result)
    ax, method = axes_or_current(ax), choose_method(result, method)
    if not (rate := kind_in(result).asked_rate()):
        raise InputError("bandwidths are of a sound's basis functions")
    _, size = choose_extent(result, size, None)
    waveforms = as_windows(result, shown_model(result, method, size, band, item).linear.mixing, size)[:, 0, :, 0]
    centres, widths = centres_and_widths(waveforms, rate)
    colour, marker = style_of(result, method)
    ax.loglog(centres[centres > 0], widths[centres > 0], marker, color=colour, markersize=3, label=method_label(method))
    span = np.geomspace(rate / waveforms.shape[1] / 2, rate / 2)
    # A gammatone is 10 dB down at 0.882 of its bandwidth on either side.
    ax.plot(span, 2 * 0.882 * 1.019 * 24.7 * (4.37 * span / 1000 + 1), label="human auditory filters", **GAUSSIAN)
    narrowest = 1.47 * rate / waveforms.shape[1]
    ax.axhline(narrowest, color="0.45", linestyle=":", linewidth=1, label="a sinusoid in this window")
    ax.set(xlabel="centre frequency (Hz)", ylabel="10 dB bandwidth (Hz)")
    ax.legend(loc="lower right")
    return ax
