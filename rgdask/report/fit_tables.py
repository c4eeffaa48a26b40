"""The report's tables of the fits themselves: what their searches found, and how their basis functions are tuned."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from rgdask.config.experiments import EXPERIMENTS
from rgdask.methods import Method
from rgdask.methods.lp import Lp
from rgdask.report.labels import EXTENT, extent_label, group_label, label_of, method_classes, studies_in, title_of
from rgdask.report.shown import as_windows, shown_band, shown_model, typical_fit
from rgdask.report.table import MOST_ROWS, Column, Table, each, labelled
from rgdask.report.tables import keys_of
from rgdask.report.tuning import centres_and_widths, tuning_of_pictures
from rgdask.results.fits import NotFittedError
from rgdask.results.opening import config_in, kind_in, methods_in
from rgdask.results.points import first_point

# Each column's heading and format, by its name in the CSV.
_PARAMETERS = {
    "p": ("p", ".2f"),
    "nu": ("ν", ".3g"),
    "components": ("components", ",.0f"),
    "steps": ("steps", ",.0f"),
    "gained": ("gained", "z.3f"),
}
_TUNING = {
    "centre_hz": ("centre (Hz)", ",.0f"),
    "bandwidth_hz": ("bandwidth (Hz)", ",.0f"),
    "frequency": ("frequency (cycles per pixel)", ".2f"),
    "octaves": ("bandwidth (octaves)", ".1f"),
    "orientation": ("orientation (°)", ".0f"),
    "degrees": ("bandwidth (°)", ".0f"),
}
_SHORTEST_FOR_A_SPECTRUM = 16  # samples
_SMALLEST_FOR_A_SPECTRUM = 5  # pixels a side


def _columns(data: xr.Dataset, declared: dict[str, tuple[str, str]]) -> dict[str, Column]:
    def numbers(name: str, form: str) -> Column:
        return each(name, lambda value: "" if np.isnan(value) else format(value, form))

    return {heading: numbers(name, form) for name, (heading, form) in declared.items() if name in data}


def parameter_tables(whole: xr.DataTree) -> Iterator[Table]:
    """Yield for each experiment the numbers that its searches settled on, if any of its methods searches."""
    result = first_point(whole)
    for study in studies_in(result):
        parts = [_parameters(result, study, method) for method in methods_in(result)]
        if not (parts := [part for part in parts if part.data_vars]):
            continue
        data = xr.concat(parts, "transform", data_vars="all", coords="minimal", compat="override", join="outer")
        numbers = [name for name in _PARAMETERS if name in data]
        keys = {"fit": ("fit", labelled("fit", group_label)), **keys_of(result, study, data, "...", "transform")}
        yield Table(
            f"{study}_fits",
            f"{title_of(study)}: the fits",
            data,
            keys,
            _columns(data, _PARAMETERS)
            | {"converged": each("converged", lambda converged: "yes" if converged else "no")},
            "Gained: the bits per component that a search gained on held-out vectors, from its start to its best step."
            + (" A mixture's ν is the median over its components." if "components" in data else ""),
            wanted=lambda frame, numbers=numbers: frame[numbers].notna().any(axis=1),  # type: ignore[misc]
            shown={"fit": slice(MOST_ROWS)},
        )


def _parameters(result: xr.DataTree, study: str, method: str) -> xr.Dataset:
    """Return one method's numbers by fit and place, from its stored arrays. Most methods have none."""
    extents = result[study].dataset[EXTENT[study]].values.tolist()
    groups = dict.fromkeys(EXPERIMENTS[study].models_group(extent, method) for extent in extents)
    parts = [_numbers_in(result[group].to_dataset(), method_classes(result)[method]) for group in groups]
    if not (parts := [part for part in parts if len(part.data_vars) > 1]):
        return xr.Dataset()
    return xr.concat(parts, EXTENT[study], data_vars="all").expand_dims(transform=np.array([method], object))


def _numbers_in(models: xr.Dataset, method: type[Method]) -> xr.Dataset:
    def reduced(name: str, how: str) -> xr.DataArray:
        """Reduce a variable over its own axes, where NaN is padding."""
        values = models[name].load()
        axes = [dim for dim in values.dims if dim not in models["converged"].dims]
        is_there = values.notnull().any(axes)
        return getattr(values.where(is_there, 0), how)(axes).where(is_there)  # type: ignore[no-any-return]

    numbers: dict[str, Any] = {"converged": models["converged"]}
    if "radial_p" in models and issubclass(method, Lp):
        numbers["p"] = reduced("radial_p", "max")
    if "student_nu" in models:
        numbers["nu"] = reduced("student_nu", "max")
    if "history" in models:
        numbers |= {"steps": reduced("history_step", "max"), "gained": reduced("history", "max")}
    if "mixture_nus" in models:
        numbers |= {"nu": reduced("mixture_nus", "median"), "components": reduced("mixture_log_weights", "count")}
        numbers["steps"] = reduced("mixture_minibatches", "max")
    return xr.Dataset(numbers)


def has_spectra(result: xr.DataTree, size: int) -> bool:
    """Return whether basis functions of this size are pictures or waveforms that are large enough for a bandwidth."""
    kind = kind_in(result)
    if kind.asked_rate():
        return size >= _SHORTEST_FOR_A_SPECTRUM and config_in(result)["patches"].get("bands") != "together"
    return size >= _SMALLEST_FOR_A_SPECTRUM and not kind.columns_are_variables


def bandwidth_table(whole: xr.DataTree) -> Table | None:
    """Return the tuning of each basis function that the report draws."""
    result = first_point(whole)
    if "patches" not in result.children or not (shown := typical_fit(result, "patches")):
        return None
    fit, size, rate, parts = shown[0], shown[1][-1], kind_in(result).asked_rate(), []
    methods = [label_of(result["patches"].dataset, role) for role in ("pca", "ica")]
    for method in filter(None, methods) if has_spectra(result, size) else ():
        try:
            windows = as_windows(result, shown_model(result, method, size, None, fit).linear.mixing, size)
        except NotFittedError:  # the table of problems says why
            continue
        if rate:
            tuning = dict(
                zip(("centre_hz", "bandwidth_hz"), centres_and_widths(windows[:, 0, :, 0], rate), strict=True)
            )
        else:
            tuning = tuning_of_pictures(windows)
        part = xr.Dataset({name: ("function", values) for name, values in tuning.items()})
        parts.append(part.assign_coords(function=np.arange(len(windows))).expand_dims(transform=[method]))
    if not parts:
        return None
    data = xr.concat(parts, "transform", join="outer")
    band = "".join(f", in the band {name}" for name in shown_band(result, "patches").values())
    widths = (
        "within 10 dB of the peak" if rate else "at half amplitude, and blank where a spectrum does not fall so far"
    )
    return Table(
        "bandwidths",
        "Bandwidths of the basis functions",
        data,
        {"transform": ("method", each("transform")), "function": ("function", each("function"))},
        _columns(data, _TUNING),
        f"Of the fit {group_label(fit)} at {extent_label(result, 'patches', size)}{band}, strongest first. "
        f"Bandwidths are full widths {widths}.",
    )
