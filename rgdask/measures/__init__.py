"""The measures, a file each."""

from rgdask.measures.base import Measure
from rgdask.measures.delta_i import DeltaI
from rgdask.measures.pair_information import PairInformation
from rgdask.settings import Registry

MEASURES = Registry(
    Measure,
    "rgdask.measures",
    {
        "delta_i": DeltaI,
        "mi": PairInformation,
    },
)
