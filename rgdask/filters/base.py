"""What a filter is. It works on (row, column) values, of which a sound has one column."""

from typing import ClassVar

import numpy as np
from scipy import fft

from rgdask import costs
from rgdask.settings import Settings
from rgdask.signals.masks import shortest_silence

FAINT_SIDE = 11


class Filter(Settings):
    """The base of every filter. Write `apply`, and `margins` if large items are to be tiled.

    Annotated attributes are its settings, which a config can give. `rate` is in Hz for sounds, and 0 for images.
    A filterbank gives its `bands` instead, each a filter that answers for itself.
    """

    suits: ClassVar[tuple[str, ...]] = ("images", "sounds")
    filters: ClassVar[bool] = True  # false where values stay as they were stored, perhaps quantised and off centre
    centres_patches: ClassVar[bool] = False
    takes_stacks: ClassVar[bool] = False  # whether `apply` can be given (item, row, column) values
    seconds_per_value: ClassVar[float] = costs.FILTER_A_VALUE
    untiled_remedy: ClassVar[str] = "give the filter `margins`, so that items can be tiled"

    def apply(self, values: np.ndarray, rate: int) -> np.ndarray:
        """The response to (row, column) `values`, in the same shape. It must be linear, and take out the mean."""
        raise NotImplementedError(f"{type(self).__name__} has no `apply`")

    def bands(self, rate: int) -> dict[str, "Filter"]:
        """By their labels in a result."""
        return {"": self}

    def apply_bands(self, values: np.ndarray, rate: int) -> np.ndarray:
        """The (band, row, column) responses, which a bank may compute more quickly together."""
        responses = [np.asarray(band.apply(values, rate)) for band in self.bands(rate).values()]
        return np.stack(responses) if len(responses) > 1 else responses[0][None]

    def coordinates(self) -> dict[str, float]:
        """What tells a band from the others, such as its `frequency`."""
        return {}

    def step(self) -> int:
        """The pixels or samples in one step of a band's windows, lags and positions."""
        return 1

    def margins(self, rate: int) -> tuple[int, int] | None:
        """The rows before and after one that its response depends on; None if that is all of them."""
        return None

    def startup(self, rate: int) -> int:
        """The rows that have no valid response, at the start and after each gap."""
        return 0

    def lead(self, rate: int) -> int:
        """The same, at the end and before each gap."""
        return 0

    def spoiled(self, rate: int) -> tuple[int, int, int]:
        """The rows before and after a flat or missing value, and the columns beside it, that are left out with it."""
        return 0, 0, 0

    def check(self, rate: int) -> None:
        """Raise an InputError if it cannot work at this rate."""

    def describe(self) -> str:
        """As in "Measured with ..."."""
        settings = ", ".join(f"{name} {value}" for name, value in self)
        return f"the filter {type(self).__name__}" + f" ({settings})" * bool(settings)

    def power_gain(self, rate: int) -> np.ndarray:
        """At evenly spaced frequencies: for sounds from 0 to the Nyquist frequency, and for images over the plane."""
        impulse = np.zeros((2**16, 1) if rate else (512, 512))
        impulse[len(impulse) // 2, impulse.shape[1] // 2] = 1
        response = self.apply(impulse, rate).reshape(impulse.shape)
        return np.abs(fft.rfft(response[:, 0]) if rate else fft.fft2(response)) ** 2

    def mean_powers(self, rate: int) -> tuple[float, float]:
        """The means of `power_gain` and of its square."""
        power = self.power_gain(rate)
        return float(power.mean()), float(np.mean(power**2))

    def faint_window(self, rate: int) -> tuple[int, int]:
        """Over which a response is judged to be mere rounding: some 50 independent values, with a middle one."""
        length, side = self.startup(rate) + self.lead(rate), FAINT_SIDE * self.step() | 1
        return (max(shortest_silence(rate), 3 * length) | 1, 1) if rate else (side, side)

    def least_power_kept(self) -> float:
        """A response that a second pass leaves less of than this has only leaked in from other frequencies."""
        return 0

    def pair_step(self, rate: int) -> int:
        """The rows between one pair and the next."""
        return 1

    def default_lags(self, rate: int) -> list[int] | None:
        """None leaves them to the kind of corpus."""
        return None


class Unfiltered(Filter):
    suits = ("images", "sounds", "vectors")
    filters, takes_stacks = False, True

    def apply(self, values: np.ndarray, rate: int) -> np.ndarray:
        return values

    def margins(self, rate: int) -> tuple[int, int]:
        return 0, 0

    def describe(self) -> str:
        return "no filter"

    def power_gain(self, rate: int) -> np.ndarray:
        return np.ones(4096)

    def faint_window(self, rate: int) -> tuple[int, int]:
        return 0, 0
