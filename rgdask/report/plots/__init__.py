"""One plot to a function. Each draws from a result on the given axes, or on the current ones, and returns them.

Give `size` for a patch size or `lag` for pairs, and `band` where there are several. Under `fit: item` or `fit: group`,
`item` names one of the fits that have diagnostics. Of a sweep they draw the first point, and `rgdask.select_point`
gives any other.
"""

from rgdask.report.plots.bases import bandwidths, basis_functions
from rgdask.report.plots.example import example
from rgdask.report.plots.fits import (
    conditional_histogram,
    joint_contours,
    log_marginals,
    projection_kurtosis,
    radial_density,
    radial_map,
)
from rgdask.report.plots.history import fit_history, sources
from rgdask.report.plots.items import delta_i_against_pca, mi_by_lag
from rgdask.report.plots.mixture import mixture_components, mixture_map
from rgdask.report.plots.trends import against_bands, against_groups, against_size, against_sweep, band_matrix

__all__ = [
    "against_bands",
    "against_groups",
    "against_size",
    "against_sweep",
    "band_matrix",
    "bandwidths",
    "basis_functions",
    "conditional_histogram",
    "delta_i_against_pca",
    "example",
    "fit_history",
    "joint_contours",
    "log_marginals",
    "mi_by_lag",
    "mixture_components",
    "mixture_map",
    "projection_kurtosis",
    "radial_density",
    "radial_map",
    "sources",
]
