"""What a method is: settings, and a fit in passes over the vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from rgdask import costs
from rgdask.errors import InputError
from rgdask.methods.frame import Frame
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.vectors import Vectors
from rgdask.settings import Count, Seed, Settings
from rgdask.sums import add_all, checked


class Statistic:
    """A sum over all blocks that depends on the frame alone. Methods that need an equal one share it."""

    def of(self, vectors: Vectors, frame: Frame) -> Any:
        raise NotImplementedError


OWN_SUM = Statistic()  # stands for the sum of `accumulate`, which is taken anew in each pass that follows a state


class Method(Settings):
    """The base of every method, yours too. Annotated attributes are its settings, which a config can give.

    A first pass finds the mean and the covariance, and `start` is given them. If it does not give a model, what it
    gives is a state. Each further pass then adds up `accumulate` over the vectors, and hands the sum to `update`,
    which gives the next state or the model. States and sums hold numbers and arrays, in lists and dicts.

    Parameters
    ----------
    max_samples
        The vectors in one pass, drawn anew for each. By default all.
    random_state
        The seed of those draws, and for the method's own use. By default the study's.
    """

    max_samples: Count | None = None
    random_state: Seed = 0

    long_name: ClassVar[str] = ""  # for the methods paragraph of a paper
    role: ClassVar[str] = ""  # raw, pca, ica or rg, if gains and findings may speak of it as that
    history_step: ClassVar[str] = ""  # what a step of its search is called, if the report draws its history
    style: ClassVar[tuple[str, str] | None] = None  # a colour and a marker for the figures
    products: ClassVar[float] = 1.0  # what applying it costs, in products with a square matrix
    most_blocks: ClassVar[int | None] = None  # that one of its own passes reads, drawn anew for each
    fitted_per_item_too: ClassVar[bool] = False  # beside a shared fit, as a comparison

    def start(self, frame: Frame) -> Any:
        """The model, if the moments are enough for it, and otherwise the first state."""
        return None

    def accumulate(self, state: Any, x: np.ndarray) -> Any:
        """What these vectors add to a pass's sum. `x` is (component, vector), less the mean.

        Sums are merged with `+`, key by key for dicts. Lists are joined, so `[x]` collects the vectors.
        """
        raise NotImplementedError(f"{type(self).__name__} needs `accumulate`, or a `start` that gives the model")

    def update(self, frame: Frame, state: Any, *sums: Any) -> Any:
        """The model, as `frame.model` makes it, or the state for another pass."""
        raise NotImplementedError(f"{type(self).__name__} needs `update`, or a `start` that gives the model")

    def needs(self) -> Sequence["Statistic | Method"]:
        """What `update` is given: its own sum, or shared statistics and other methods' models."""
        return [OWN_SUM]

    def minibatch(self, state: Any) -> int | None:
        """The vectors in the pass that follows this state, or None for all."""
        return self.max_samples

    def gather(self, state: Any, vectors: Vectors, frame: Frame) -> Any:
        """What one tile's share of the minibatch adds to a pass's sum."""
        kept = frame.kept if frame.redundant else slice(None)
        return add_all(checked(self.accumulate(state, batch[kept])) for batch in vectors.batches(frame.mean))

    def for_windows(self, neighborhood: Neighborhood) -> Self:
        """With the settings that follow from how a study cuts its vectors."""
        return self

    def check(self, d: int) -> None:
        """Raise an InputError, before any work, if it cannot take vectors of `d` components."""

    @classmethod
    def variant(cls, settings: dict[str, Any]) -> type["Method"]:
        """Where a setting of its estimator chooses among methods: the one chosen. That setting is taken out."""
        return cls

    def with_defaults(self, **defaults: Any) -> Self:
        """A study's settings, for those that the user did not give this method."""
        wanted = self.takes_from_study() - self.model_fields_set
        return self.changed(**{name: value for name, value in defaults.items() if name in wanted})

    def takes_from_study(self) -> set[str]:
        return {"random_state"}

    def most_axes(self) -> int | None:
        """The principal axes that its frame keeps."""
        return None

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        """For fits to so many vectors each."""
        return float(np.minimum(vectors, self.max_samples or vectors).sum() * 2 * costs.product(d))

    def bytes_to_fit(self, d: int, vectors: int) -> float:
        return 0


def share_of_draw(vectors: Vectors, frame: Frame, count: int, *purpose: str | int) -> Vectors:
    """An array's population counts its incomplete rows too, so more of it are drawn."""
    size = vectors.population.size
    return vectors.drawn(count * size // (frame.count or size or 1), *purpose)


@dataclass(frozen=True)
class Sample(Statistic):
    """Some vectors, whitened by PCA. The sum is a list of (component, vector) arrays, in order."""

    count: int | None
    seed: int
    most_values: int = 2**25

    def size(self, d: int) -> int:
        return self.count or min(100_000, self.most_values // d)

    def picked(self, vectors: Vectors, frame: Frame) -> Vectors:
        return share_of_draw(vectors, frame, self.size(len(frame.mean)), self.seed, "fit")

    def of(self, vectors: Vectors, frame: Frame) -> list[np.ndarray]:
        batches = self.picked(vectors, frame).batches(frame.mean)
        return [frame.pca.forward(batch)[0].astype(np.float32) for batch in batches]


def joined(sample: list[np.ndarray]) -> np.ndarray:
    """The pieces are let go, since a sample can be a good part of a worker's memory."""
    if len(sample) > 1:
        sample[:] = [np.concatenate(sample, axis=1)]
    return sample[0]


class Whitens(Method):
    """Ours all begin by whitening, and can keep only the `n_components` strongest principal axes."""

    n_components: Count | None = None

    def most_axes(self) -> int | None:
        return self.n_components

    def check(self, d: int) -> None:
        if self.n_components and self.n_components > d:
            raise InputError(f"n_components={self.n_components} must be a whole number between 1 and n_features={d}")


class Sampled(Whitens):
    """Fitted by a search on one sample of `max_samples` vectors."""

    searches: ClassVar[float] = 0.2  # how long that takes, where ICA's is 1

    @property
    def sample(self) -> Sample:
        return Sample(self.max_samples, self.random_state)

    def needs(self) -> Sequence[Statistic | Method]:
        return [self.sample]

    def takes_from_study(self) -> set[str]:
        return {"random_state", "max_samples"}

    def seconds_to_fit(self, d: int, vectors: np.ndarray) -> float:
        step = 2 * costs.product(d) + d * costs.COUNT_A_VALUE
        return float(self.searches * 30 * step * np.minimum(vectors, self.sample.size(d)).sum())

    def bytes_to_fit(self, d: int, vectors: int) -> float:
        return min(vectors, self.sample.size(d)) * d * 14


def chosen(setting: str, value: object, methods: dict[str, type[Method]]) -> type[Method]:
    """For an estimator's setting that chooses among methods."""
    if (word := str(value).strip().lower()) not in methods:
        raise InputError(f"{setting} must be one of {', '.join(methods)}, not {value!r}")
    return methods[word]
