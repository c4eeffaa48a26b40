"""The two experiments. Each says which neighbourhoods, methods and measures it is made of."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from rgdask.config.named import described, measures_from
from rgdask.corpus.columns import Columns
from rgdask.corpus.limits import MOST_LAG
from rgdask.measures import MEASURES, DeltaI, Measure, PairInformation
from rgdask.measures.pair_information import Neighbors, Samples
from rgdask.methods import Method
from rgdask.methods.pca import Raw
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.settings import Count, Counts, Settings

FurtherMeasures = Annotated[list[Measure], BeforeValidator(measures_from)]


class Experiment(Settings):
    name: ClassVar[str]  # of its key in the config, and of its group in the result
    axis: ClassVar[str]  # of the result
    word: ClassVar[str]  # for a place along that axis
    key: ClassVar[str]  # that lists those places
    main_measure: ClassVar[type[Measure]]
    time_coordinate: ClassVar[str]
    is_pair: ClassVar[bool] = False

    def neighborhoods(self, preprocessing: Preprocessing, items: Columns) -> dict[int, Neighborhood]:
        raise NotImplementedError

    def all_measures(self) -> list[Measure]:
        raise NotImplementedError

    def baseline(self) -> dict[str, Method]:
        """What is measured before the study's methods."""
        return {}

    def method_defaults(self, ica: dict[str, Any]) -> dict[str, Any]:
        return ica

    @classmethod
    def models_group(cls, extent: int, method: str) -> str:
        raise NotImplementedError

    def resolved(self) -> dict[str, Any]:
        settings = dict(self)
        further = [described(MEASURES, "measure", measure) for measure in settings.pop("measures")]
        return settings | ({"measures": further} if further else {})


class Patches(Experiment):
    sizes: Counts = [3, 7, 15]
    samples: Count | None = None
    measures: FurtherMeasures = []

    name, axis, word, key, time_coordinate = "patches", "patch_size", "size", "patches.sizes", "duration_ms"
    main_measure = DeltaI

    def neighborhoods(self, preprocessing: Preprocessing, items: Columns) -> dict[int, Neighborhood]:
        kind = preprocessing.kind
        return {
            size: Neighborhood(kind.patch(size).windows, most=self.samples) for size in kind.sizes(self.sizes, items)
        }

    def all_measures(self) -> list[Measure]:
        return [DeltaI(), *self.measures]

    @classmethod
    def models_group(cls, extent: int, method: str) -> str:
        return f"models/patches_{extent}/{method}"


class Pairs(Experiment):
    lags: Counts | None = None  # for sounds the default follows the rate
    samples: Samples = 1_000_000
    neighbors: Neighbors = 3
    measures: FurtherMeasures = []

    name, axis, word, key, time_coordinate = "pairs", "lag", "lag", "pairs.lags", "lag_ms"
    main_measure, is_pair = PairInformation, True

    def with_lags(self, preprocessing: Preprocessing) -> "Pairs":
        rate = preprocessing.rate
        lags = self.lags or preprocessing.filter.default_lags(rate) or preprocessing.kind.default_lags(rate)
        return self.changed(lags=[lag for lag in lags if lag <= MOST_LAG])

    def neighborhoods(self, preprocessing: Preprocessing, items: Columns) -> dict[int, Neighborhood]:
        step = preprocessing.filter.pair_step(preprocessing.rate)
        return {lag: Neighborhood(preprocessing.kind.pair(lag).windows, step) for lag in self.lags or ()}

    def all_measures(self) -> list[Measure]:
        return [PairInformation(samples=self.samples, neighbors=self.neighbors), *self.measures]

    def baseline(self) -> dict[str, Method]:
        return {"raw": Raw()}

    def method_defaults(self, ica: dict[str, Any]) -> dict[str, Any]:
        return {"algorithm": "radical"}

    @classmethod
    def models_group(cls, extent: int, method: str) -> str:
        return f"models/pairs/{method}"


EXPERIMENTS: dict[str, type[Experiment]] = {"patches": Patches, "pairs": Pairs}
