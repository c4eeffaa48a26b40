"""A part of one item, before and after RG."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rgdask.corpus.kinds.images import RGB
from rgdask.errors import InputError
from rgdask.report.plots.common import axes_or_current
from rgdask.results.opening import kind_in
from rgdask.results.points import first_point

_TITLES = {"before": "before", "after": "after RG", "log_density": "log density"}


def example(result: xr.DataTree, ax: Axes | None = None, *, signal: str = "after") -> Axes:
    """`signal` is before, after or log_density."""
    result, ax = first_point(result), axes_or_current(ax)
    if "example" not in result.children or signal not in _TITLES:
        raise InputError(
            f"a study of images or sounds with rg has an example, and its signals are {', '.join(_TITLES)}"
        )
    own, rate = result["example"].dataset, kind_in(result).asked_rate()
    values, is_density = own[signal].values.reshape(-1, *own["log_density"].shape), signal == "log_density"
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, [0.005, 0.995]) if len(known) else (0, 1)
    ax.set_title(_TITLES[signal])
    if rate:
        seconds = values.shape[1] / rate
        if len(values) > 2:
            extent = (0, seconds, -0.5, len(values) - 0.5)
            ax.imshow(
                np.abs(values[..., 0]), origin="lower", aspect="auto", extent=extent, cmap="gray_r", vmin=0, vmax=high
            )
        else:
            ax.plot(np.arange(values.shape[1]) / rate, values[..., 0].T, linewidth=0.3, rasterized=True)
        ax.set(xlabel="time (s)", xlim=(0, seconds), ylabel="band" if len(values) > 2 else "bits" * is_density)
        return ax
    ax.set(xticks=[], yticks=[], frame_on=False)
    if is_density:
        picture = ax.imshow(values[0], cmap="viridis", vmin=low, vmax=high, interpolation="none")
        ax.figure.colorbar(picture, ax.inset_axes((1.03, 0, 0.04, 1)), label="bits per component")
        return ax
    shades = np.nan_to_num(values / (2 * max(-low, high, 1e-30)) + 0.5, nan=0.5).clip(0, 1)
    in_colour = own["plane"].values.tolist() == RGB
    ax.imshow(np.moveaxis(shades, 0, -1) if in_colour else shades[0], cmap="gray", vmin=0, vmax=1, interpolation="none")
    return ax
