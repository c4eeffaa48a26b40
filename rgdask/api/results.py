"""What the measures of information return: plain numbers and tables that also say what was assumed."""

from dataclasses import dataclass
from typing import Self

from rgdask.information.assumptions import Assumptions
from rgdask.information.estimate import Estimate
from rgdask.numerics import LN2


class Bits(float):
    """A float that also has `assumptions`, which its `repr` shows in a line."""

    assumptions: Assumptions

    @classmethod
    def of(cls, bits: float, assumptions: Assumptions) -> Self:
        result = cls(bits)
        result.assumptions = assumptions
        return result

    def __repr__(self) -> str:
        return f"{self:.4g} bits ({self.assumptions})"

    def __str__(self) -> str:
        return repr(float(self))

    def __format__(self, specification: str) -> str:
        return format(float(self), specification)


class Information(Bits):
    """A number of bits that also has `assumptions`, the `method` that gave it and the number of `rows` used.

    `print` shows them in a line. In arithmetic and in f-strings it is a plain float.
    """

    method: str

    @classmethod
    def from_estimate(cls, estimate: Estimate, assumptions: Assumptions, with_noise: bool = False) -> Self:
        """Give 0 where chance explains the estimate, unless it is wanted `with_noise`."""
        result = cls.of((estimate.nats if with_noise else estimate.credited) / LN2, assumptions)
        result.method = estimate.method
        return result

    @property
    def rows(self) -> int:
        return self.assumptions.rows

    def __repr__(self) -> str:
        return f"{self:.4g} bits by {self.method} ({self.assumptions})"

    __str__ = __repr__


@dataclass(frozen=True, repr=False)
class IndependenceTest:
    """What `independence_test` finds.

    Attributes
    ----------
    bits : float
        What `mutual_information` gives.
    interval : tuple of float
        Its 95% interval. That covers the sampling error, and not what a lower bound misses.
    p_value : float
        The chance of so much evidence against independence if that holds. It is at least 1 / (permutations + 1).
    assumptions
        What was assumed of the rows and the columns.
    """

    bits: Information
    interval: tuple[float, float]
    p_value: float

    @property
    def assumptions(self) -> Assumptions:
        return self.bits.assumptions

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"{self.bits:.4g} bits, 95% interval {low:.3g} to {high:.3g}, p = {self.p_value:.3g} ({self.assumptions})"
        )
