"""What a measure is: a number for each model, from a sample of an item's vectors or from sums over them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from rgdask import costs
from rgdask.errors import InputError, listed
from rgdask.methods.model import Failed, Model
from rgdask.neighborhoods.sampling import one_from_each_cell
from rgdask.neighborhoods.vectors import Vectors
from rgdask.settings import Settings
from rgdask.signals.dither import MOST_ATOM_BITS
from rgdask.sums import add

_MOST_HELD_VALUES = 2**24

# By variable; perhaps with `stretches`, the means of its terms in order, and `measured`, the vectors behind it.
Estimate = dict[str, Any] | Failed


@dataclass(frozen=True)
class Variable:
    long_name: str
    units: str = "1"
    by_method: bool = True  # if not, every method gives the same value


@dataclass(frozen=True)
class Conditions:
    """What a measure needs to know of where its vectors came from."""

    seed: int = 0
    filtered: bool = False  # so that the values are centred and continuous
    independent_share: float = 1.0  # how many independent vectors one is worth
    rows_may_be_slow: bool = False  # neighbouring vectors may depend on each other in a way that no filter explains
    columns_are_series: bool = False  # each component is a quantity of its own, as in a table
    flat_kept: bool = False
    features: Sequence[object] | None = None  # the names of the components
    with_errors: bool = False
    thinned: bool = False  # whether an estimate takes only as many vectors as its precision needs


@dataclass(frozen=True)
class Unread:
    """The vectors of a whole item, of which `count` make its sample."""

    vectors: Vectors
    centre: np.ndarray
    count: int
    seed: int

    def drawn(self) -> np.ndarray:
        """Return the sample, centred."""
        is_all = self.count >= self.vectors.population.size
        return (self.vectors if is_all else self.vectors.drawn(self.count, self.seed, "measure")).array(self.centre)


@dataclass
class Seen:
    """What estimates are made from. What was seen of several tiles adds up."""

    population: int  # the vectors that are measured; 0 where they cannot support an estimate
    sums: Any = None  # over all of them
    samples: list[np.ndarray] = field(default_factory=list)  # some of them, centred
    atoms: np.ndarray | float = 0.0  # `atom_bits`, summed over the sample
    undithered: list[np.ndarray] = field(default_factory=list)  # the same vectors, in which copies are still equal
    unread: "Unread | None" = None  # in place of the samples, for a measure that may need only a few of them

    def __add__(self, other: "Seen") -> "Seen":
        sums = add(self.sums, other.sums)
        population, samples = max(self.population, other.population), self.samples + other.samples
        return Seen(population, sums, samples, self.atoms + other.atoms, self.undithered + other.undithered)

    @property
    def sample(self) -> np.ndarray:
        if self.unread and not self.samples:
            self.samples.append(self.unread.drawn())
        if len(self.samples) > 1:
            self.samples[:] = [np.concatenate(self.samples, axis=1)]
        return self.samples[0]

    def spread(self, enough: int, seed: int) -> np.ndarray:
        """Return an evenly spread part of the sample, of at least about `enough` vectors; or else `sample` itself."""
        if self.unread and len(self.unread.vectors) >= 2 * enough:
            return self.unread.vectors.spread(enough, seed).array(self.unread.centre)
        if (step := self.sample.shape[1] // enough) < 2:
            return self.sample
        return self.sample.take(one_from_each_cell((self.sample.shape[1], 1), (step, 1), seed)[0], axis=1)


class Measure(Settings):
    """The base of every measure. Give it a `name`, a `long_name` and `units`, and write `of`.

    Annotated attributes are its settings, which a config can give.
    """

    name: ClassVar[str]  # of its variable in the result
    long_name: ClassVar[str]
    units: ClassVar[str] = "1"
    fewest_independent: ClassVar[int] = 100  # vectors behind an estimate
    with_own_fits_too: ClassVar[bool] = True  # beside a shared fit, as a comparison
    chooses_its_sample: ClassVar[bool] = False  # by `Seen.spread`, so that a whole item's is left unread
    misled_by_copies: ClassVar[bool] = False  # so that it is also shown a table's rows undithered

    def of(self, x: np.ndarray, model: Model) -> float:
        """The value for one model, from a (component, vector) sample. Raise InputError if there is none."""
        raise NotImplementedError(f"{type(self).__name__} has no `of`")

    def variables(self, conditions: Conditions) -> dict[str, Variable]:
        return {self.name: Variable(self.long_name, self.units)}

    def estimate(self, seen: Seen, models: Sequence[Model], conditions: Conditions) -> list[Estimate]:
        """The models share their mean. An InputError withholds the estimates of them all."""
        x = seen.sample + models[0].mean[:, None]

        def one(model: Model) -> Estimate:
            try:
                return {self.name: float(self.of(x, model))}
            except InputError as error:
                return Failed(str(error))

        return [one(model) for model in models]

    def most_sampled(self, d: int) -> int:
        return min(1_000_000, _MOST_HELD_VALUES // d)

    def sample_size(self, d: int, population: int, conditions: Conditions) -> int:
        return self.most_sampled(d)

    def streams(self, population: int, conditions: Conditions) -> bool:
        """Whether it takes sums over every vector."""
        return False

    def enough(self, d: int) -> int | None:
        """Return how many evenly spread vectors of an item give the stated precision; None if it takes them all."""
        return None

    def accumulate(self, sums: Any, vectors: Vectors, models: Sequence[Model]) -> Any:
        """`sums`, which may be None and may be changed, with these vectors added."""
        raise NotImplementedError

    def vectors_used(self, d: int, available: np.ndarray, conditions: Conditions) -> np.ndarray:
        """Return about how many vectors it measures of items that have so many."""
        enough = self.enough(d) if conditions.thinned else None
        return available // np.maximum(available // enough, 1) if enough else available

    def seconds(self, d: int, vectors: np.ndarray, products: Sequence[float], conditions: Conditions) -> float:
        """For estimates from so many vectors each, of models that cost so many `products`."""
        each = sum(products) * costs.product(d) + d * (1 + len(products)) * costs.SORT_A_VALUE
        return float(np.minimum(vectors, self.most_sampled(d)).sum() * each)

    def bytes(self, d: int, vectors: int, models: int, conditions: Conditions) -> dict[str, float]:
        """Of memory, by what would lower it."""
        return {"choose smaller patches or fewer methods": min(vectors, self.most_sampled(d)) * d * 24}


def check_density(centred: np.ndarray, model: Model, atoms: np.ndarray, names: Sequence[object] | None) -> None:
    """Refuse columns that have no entropy. `atoms` is `atom_bits` of each."""
    kept = model.without_redundant(np.arange(len(centred)))

    def named(columns: np.ndarray) -> str:
        return listed(names[column] if names else column for column in columns.tolist())

    suspects = kept[centred[kept, 0] == centred[kept, -1]]
    if len(suspects) and len(constant := suspects[np.ptp(centred[suspects], axis=1) == 0]):
        raise InputError(f"constant columns have no entropy: {named(constant)}")
    if atoms[kept].sum() > MOST_ATOM_BITS * len(kept):
        raise InputError(
            f"columns {named(kept[atoms[kept] > MOST_ATOM_BITS])} have no density, since they pile up on single "
            "values, as after a ReLU or clipping. Drop them, or the rows with those values"
        )


def check_sample(sample: np.ndarray, seen: Seen, model: Model, conditions: Conditions) -> None:
    """Refuse a sample, or a part of one, in which a column has no entropy."""
    atoms = seen.atoms / seen.sample.shape[1] if np.any(seen.atoms) else 0.0
    check_density(sample, model, np.zeros(len(sample)) + atoms, conditions.features)
