"""No filter, but each patch loses its own mean (Eichhorn, Sinz and Bethge 2009)."""

from rgdask.filters.base import Unfiltered


class DC(Unfiltered):
    centres_patches = True

    def describe(self) -> str:
        return "each patch's own mean removed"
