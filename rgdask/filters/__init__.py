"""The filters, a file each."""

from rgdask.filters.annulus import Annulus
from rgdask.filters.base import Filter, Unfiltered
from rgdask.filters.gammatone import Gammatone
from rgdask.settings import Registry

FILTERS = Registry(
    Filter,
    "rgdask.filters",
    {
        "annulus": Annulus,
        "gammatone": Gammatone,
        "none": Unfiltered,
    },
)
