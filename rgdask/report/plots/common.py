"""What the plots share."""

from typing import Any

from matplotlib.axes import Axes

GAUSSIAN: dict[str, Any] = {"color": "0.45", "linestyle": "--", "linewidth": 1}


def axes_or_current(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.gca()
    return ax
