"""The filters, a file each."""

from rgdask.filters.annulus import Annulus
from rgdask.filters.base import Filter, Unfiltered
from rgdask.filters.dc import DC
from rgdask.filters.gammatone import Gammatone
from rgdask.filters.steerable import Steerable
from rgdask.settings import Registry

FILTERS = Registry(
    Filter,
    "rgdask.filters",
    {
        "annulus": Annulus,
        "gammatone": Gammatone,
        "steerable": Steerable,
        "dc": DC,
        "none": Unfiltered,
    },
)
