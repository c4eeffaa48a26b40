"""What the components of a mixture are."""

from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from rgdask.errors import InputError
from rgdask.methods.mixture.density import StudentMixture
from rgdask.methods.model import Model
from rgdask.neighborhoods.grid import Strided
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.numerics import stream
from rgdask.report.plots.bases import draw_vectors
from rgdask.report.plots.common import axes_or_current
from rgdask.report.shown import shown_model
from rgdask.results.fits import choose_extent
from rgdask.results.opening import config_in, kind_in
from rgdask.results.points import first_point

_SHOWN, _EACH = 8, 6


def _mixture(
    result: xr.DataTree, method: str, size: int, band: str | None, item: str | None
) -> tuple[Model, StudentMixture]:
    model = shown_model(result, method, size, band, item)
    if not isinstance(model.density, StudentMixture):
        raise InputError(f"method: {method} is not a mixture")
    return model, model.density


def mixture_components(
    result: xr.DataTree,
    ax: Axes | None = None,
    *,
    method: str = "mixture",
    show: str = "samples",
    size: int | None = None,
    band: str | None = None,
    item: str | None = None,
) -> Axes:
    """A row for each of the eight heaviest components, of which tied ones count once. `show` is samples or axes."""
    result, ax = first_point(result), axes_or_current(ax)
    if show not in ("samples", "axes"):
        raise InputError(f"show must be samples or axes, not {show!r}")
    _, size = choose_extent(result, size, None)
    model, mixture = _mixture(result, method, size, band, item)
    rows, rng, d = [], stream(0, "samples"), model.components
    for shape in np.argsort(-np.exp(mixture.log_weights).sum(axis=1))[:_SHOWN]:
        component = shape * len(mixture.turns)
        if show == "axes":
            mixing = model.linear.mixing @ np.linalg.inv(mixture.affine_map(component)[0])
            rows.append(np.linalg.svd(mixing, full_matrices=False)[0][:, :_EACH])
        else:
            whitened = mixture.restored(rng.standard_normal((d, _EACH)), np.full(_EACH, component))
            rows.append(model.linear.mixing @ whitened)
    draw_vectors(result, ax, np.hstack(rows), size, across=rows[0].shape[1])
    ax.set_title("leading axes" if show == "axes" else "samples")
    return ax


def mixture_map(result: xr.DataTree, ax: Axes | None = None, *, method: str = "mixture") -> Axes:
    """The result's example image, coloured by the likeliest component of the patch at each place."""
    result, ax = first_point(result), axes_or_current(ax)
    if (
        "example" not in result.children
        or result["example"].attrs["experiment"] != "patches"
        or kind_in(result).asked_rate()
    ):
        raise InputError("only a study of an image's patches has an image to colour")
    about, signal = result["example"].attrs, result["example"].dataset["before"].values.astype(float)
    model, mixture = _mixture(result, method, about["extent"], about["band"], about["item"])
    planes, rows, columns = signal.shape
    grid = Strided(_cut(result, about["extent"], planes), 1)
    x = grid.vectors(signal, 0, np.array(grid.touching(range(rows), rows, columns))).array()
    complete = np.isfinite(x).all(axis=0)
    shapes = np.zeros(x.shape[1], int)
    shapes[complete] = mixture.likeliest(model.forward(x.compress(complete, axis=1))[0]) // len(mixture.turns)
    # Components go from dark to light by the volume that they spread over, so that flat and busy parts show.
    ranks = np.argsort(np.argsort(-mixture.log_dets))[shapes] / max(len(mixture.nus) - 1, 1)
    colours = 0.65 * colormaps["viridis"](ranks) + 0.35 * colormaps["tab20"](shapes % 20)
    ax.imshow((colours * complete[:, None]).reshape(-1, int(grid.across(columns)), 4).clip(0, 1), interpolation="none")
    ax.set(xticks=[], yticks=[], frame_on=False, title="component at each place")
    return ax


def _cut(result: xr.DataTree, size: int, planes: int) -> Neighborhood:
    """The example's neighbourhood, whose bands are its planes."""
    config = config_in(result)
    patch = replace(kind_in(result).patch(size), centred=config["filter"]["kind"] == "dc")
    if config["patches"]["bands"] == "family":
        return patch.in_bands({0: 1}, range(1, planes))
    return patch.in_bands(dict(enumerate(result["example"].attrs["steps"])))
