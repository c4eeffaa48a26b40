"""Plots of how a fit got where it is, and of the sources that it separates."""

from contextlib import suppress

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rgdask.errors import InputError
from rgdask.methods.model import Model
from rgdask.numerics import evenly
from rgdask.report.labels import extent_label, method_classes, method_label, style_of
from rgdask.report.plots.common import axes_or_current
from rgdask.report.shown import shown_model
from rgdask.results.fits import NotFittedError, choose_method
from rgdask.results.points import first_point

_DASHES = ["-", "--", ":", "-."]
MOST_SOURCES = 16


def histories_of(result: xr.DataTree, method: str, band: str | None, item: str | None) -> dict[int, Model]:
    """Return by size, for a few sizes from the largest down, the models whose search took any steps."""
    sizes, models = result["patches"].dataset["patch_size"].values if "patches" in result.children else [], {}
    for at in evenly(len(sizes), len(_DASHES))[::-1] if len(sizes) else ():
        with suppress(NotFittedError):
            models[int(sizes[at])] = shown_model(result, method, int(sizes[at]), band, item)
    return {size: model for size, model in models.items() if len(model.history) > 1}


def fit_history(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    method: str = "ica",
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """What a method's search had gained on held-out patches at each step, with a line for each of a few sizes."""
    result, ax = first_point(result), axes_or_current(ax)
    method = choose_method(result, method)
    if not (models := histories_of(result, method, band, item)):
        raise InputError(f"the result has no fit of {method} to patches that kept a history")
    for (size, model), dashes in zip(models.items(), _DASHES, strict=False):
        label = extent_label(result, "patches", size) + ("" if model.converged else ", not converged")
        ax.plot(*np.transpose(model.history), dashes, color=style_of(result, method)[0], label=label)
    step = method_classes(result)[method].history_step or "step"
    ax.set(xlabel=step, ylabel="gain (bits per component)", title=method_label(method))
    ax.locator_params("x", integer=True)
    ax.legend(loc="lower right")
    return ax


def sources(result: xr.DataTree, ax: Axes | None = None, *, method: str = "ica") -> Axes:
    """The time courses of the 16 strongest sources that a method separates from the first rows of one table."""
    result, ax = first_point(result), axes_or_current(ax)
    if "excerpt" not in result.children:
        raise InputError("only a study of vectors with ica among its methods keeps rows to draw sources from")
    rows, about = result["excerpt"].dataset["first_rows"].values, result["excerpt"].attrs
    model = shown_model(result, method, rows.shape[1], None, about["item"])
    values = model.linear.forward((rows - model.mean).T)[0][:MOST_SOURCES]
    peaks = np.nan_to_num(np.abs(values)).max(axis=1, keepdims=True)
    traces = 0.48 * values / np.where(peaks > 0, peaks, 1) - np.arange(len(values))[:, None]
    times = np.arange(len(rows)) / (about["rate"] or 1)
    ax.plot(times, traces.T, color="k", linewidth=0.4, rasterized=traces.size > 2**15)
    ax.set_yticks(-np.arange(len(values)), map(str, range(len(values))))
    ax.set(
        xlabel="time (s)" if about["rate"] else "row",
        ylabel="source",
        xlim=(0, times[-1]),
        ylim=(0.4 - len(values), 0.6),
    )
    return ax
