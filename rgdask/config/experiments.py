"""The experiments. Each says which neighbourhoods, methods and measures it is made of."""

from dataclasses import replace
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationError

from rgdask.config.named import described, measures_from
from rgdask.corpus.catalog import Catalog
from rgdask.corpus.limits import MOST_LAG
from rgdask.errors import InputError
from rgdask.measures import MEASURES, DeltaI, Measure, PairInformation
from rgdask.measures.pair_information import MOST_PAIRS, MOST_PAIRS_BY_DEFAULT, Neighbors
from rgdask.methods import Method
from rgdask.methods.pca import Raw
from rgdask.neighborhoods.neighborhood import Neighborhood, Window
from rgdask.pipeline.bands import relatives_of
from rgdask.pipeline.preprocessing import Preprocessing
from rgdask.settings import MOST_COMPONENTS, MOST_LISTED, Count, Counts, Settings, Several, Word

FurtherMeasures = Annotated[list[Measure], BeforeValidator(measures_from)]
Lags = Annotated[list[Count], Field(max_length=MOST_LISTED), Several, AfterValidator(lambda v: sorted(set(v)))]
MOST_PAIRED = 128


class Place(NamedTuple):
    """Of a neighbourhood in its experiment."""

    extent: Any  # a size or a lag; across bands, the other band
    band: str = ""  # none unless several are studied apart

    def __str__(self) -> str:
        return f"{self.extent} in {self.band}" if self.band else str(self.extent)


def _word_or_count(most: int) -> PlainValidator:
    def validated(value: object) -> str | int:
        word = "all" if value is None else str(value).strip().lower()
        if word in ("auto", "all"):
            return word
        try:
            return TypeAdapter(Annotated[Count, Field(le=most)]).validate_python(value)  # type: ignore[no-any-return]
        except ValidationError:
            raise ValueError(f"should be auto, all, or a whole number from 1 to {most:,}") from None

    return PlainValidator(validated)


class Experiment(Settings):
    samples: Any = "auto"

    name: ClassVar[str]  # of its group in the result
    section: ClassVar[str]  # of the config
    axis: ClassVar[str]  # of the result
    word: ClassVar[str]  # for a place along that axis
    key: ClassVar[str]  # that lists those places
    shaping_keys: ClassVar[tuple[str, ...]]  # the others that decide what a vector is
    main_measure: ClassVar[type[Measure]]
    time_coordinate: ClassVar[str]
    is_pair: ClassVar[bool] = False
    is_across: ClassVar[bool] = False

    def neighborhoods(self, preprocessing: Preprocessing, catalog: Catalog) -> dict[Place, Neighborhood]:
        raise NotImplementedError

    def all_measures(self) -> list[Measure]:
        raise NotImplementedError

    def baseline(self) -> dict[str, Method]:
        """What is measured before the study's methods."""
        return {}

    def method_defaults(self, ica: dict[str, Any]) -> dict[str, Any]:
        return ica

    @classmethod
    def models_group(cls, extent: Any, method: str) -> str:
        return f"models/{cls.name}/{method}"

    def resolved(self) -> dict[str, Any]:
        settings = dict(self)
        further = [described(MEASURES, "measure", measure) for measure in settings.pop("measures")]
        return settings | ({"measures": further} if further else {})


class Patches(Experiment):
    sizes: Counts = [3, 7, 15]
    samples: Annotated[Any, _word_or_count(2**62)] = "auto"
    bands: Annotated[Literal["each", "together", "family"], Word] = "each"
    measures: FurtherMeasures = []

    name = section = "patches"
    axis, word, key, time_coordinate = "patch_size", "size", "patches.sizes", "duration_ms"
    main_measure, shaping_keys = DeltaI, ("bands",)

    def neighborhoods(self, preprocessing: Preprocessing, catalog: Catalog) -> dict[Place, Neighborhood]:
        kind, bands, found = preprocessing.kind, preprocessing.bands, {}
        steps, coordinates = [band.filter.step() for band in bands], [band.coordinates for band in bands]
        if self.bands != "each" and len(bands) == 1:
            raise InputError(
                f"patches.bands: `{self.bands}` needs the bands of a filterbank, or of `corpus.channels: together`"
            )
        most = self.samples if isinstance(self.samples, int) else None
        for size in kind.sizes(self.sizes, catalog.items):
            patch = replace(kind.patch(size), most=most, centred=preprocessing.filter.centres_patches)
            if self.bands == "together":
                found[Place(size)] = patch.in_bands(dict(enumerate(steps)))
                continue
            for at, band in enumerate(bands):
                relatives = relatives_of(at, coordinates) if self.bands == "family" else []
                found[Place(size, band.name * (len(bands) > 1))] = patch.in_bands({at: steps[at]}, relatives)
        if (d := max(own.dimension for own in found.values())) > MOST_COMPONENTS:
            raise InputError(
                f"patches.sizes: with their bands they have up to {d:,} components, and the limit is "
                f"{MOST_COMPONENTS:,}"
            )
        return found

    def all_measures(self) -> list[Measure]:
        return [DeltaI(), *self.measures]

    @classmethod
    def models_group(cls, extent: Any, method: str) -> str:
        return f"models/patches_{extent}/{method}"


class Pairs(Experiment):
    # For sounds the default follows the rate. With none, only pairs across bands are measured.
    lags: Lags | None = None
    samples: Annotated[Any, _word_or_count(MOST_PAIRS)] = "auto"
    neighbors: Neighbors = 3
    direction: Annotated[Literal["row", "column", "diagonal"], Word] = "row"
    across: bool = False
    measures: FurtherMeasures = []

    name = section = "pairs"
    axis, word, key, time_coordinate = "lag", "lag", "pairs.lags", "lag_ms"
    main_measure, is_pair = PairInformation, True
    shaping_keys: ClassVar[tuple[str, ...]] = ("direction",)

    def with_lags(self, preprocessing: Preprocessing) -> "Pairs":
        if self.lags is not None:
            return self
        rate = preprocessing.rate
        lags = preprocessing.filter.default_lags(rate) or preprocessing.kind.default_lags(rate)
        return self.changed(lags=[lag for lag in lags if lag <= MOST_LAG])

    def neighborhoods(self, preprocessing: Preprocessing, catalog: Catalog) -> dict[Place, Neighborhood]:
        kind, bands = preprocessing.kind, preprocessing.bands
        return {
            Place(lag, band.name * (len(bands) > 1)): _thinned(kind.pair(lag, self.direction), [at], preprocessing)
            for lag in self.lags or ()
            for at, band in enumerate(bands)
        }

    def all_measures(self) -> list[Measure]:
        most = {"auto": MOST_PAIRS_BY_DEFAULT, "all": MOST_PAIRS}.get(self.samples, self.samples)
        return [PairInformation(samples=most, neighbors=self.neighbors), *self.measures]

    def baseline(self) -> dict[str, Method]:
        return {"raw": Raw()}

    def method_defaults(self, ica: dict[str, Any]) -> dict[str, Any]:
        return {"algorithm": "radical"}


class BandPairs(Pairs):
    """Every two bands at the same place, or every two columns of a table."""

    name, axis, word, key = "band_pairs", "other_band", "band", "pairs.across"
    is_across, shaping_keys = True, ()

    def neighborhoods(self, preprocessing: Preprocessing, catalog: Catalog) -> dict[Place, Neighborhood]:
        of_table, width = preprocessing.kind.columns_are_variables, int(catalog.items["columns"][0])
        if of_table:
            names = catalog.features or [str(at) for at in range(width)]
        else:
            names = [band.name for band in preprocessing.bands]
        if not 2 <= len(set(names)) == len(names) <= MOST_PAIRED:
            raise InputError(
                f"pairs.across needs from 2 to {MOST_PAIRED} bands or columns with names of their own, and there are "
                f"{len(set(names)):,}. A filterbank or `corpus.channels: together` makes bands, and corpus.columns "
                "chooses among channels and columns"
            )

        def pair(first: int, second: int) -> Neighborhood:
            if of_table:
                return Neighborhood((Window(left=first), Window(left=second)), column_step=width)
            return _thinned(Neighborhood.patch(1, 1), [first, second], preprocessing)

        return {
            Place(names[second], names[first]): pair(first, second)
            for first, second in combinations(range(len(names)), 2)
        }


def _thinned(taps: Neighborhood, bands: list[int], preprocessing: Preprocessing) -> Neighborhood:
    """A pair in these bands, no denser than the slowest of them allows."""
    filters = {at: preprocessing.bands[at].filter for at in bands}
    pair = taps.in_bands({at: own.step() for at, own in filters.items()})
    return replace(pair, row_step=pair.row_step * max(own.pair_step(preprocessing.rate) for own in filters.values()))


EXPERIMENTS: dict[str, type[Experiment]] = {own.name: own for own in (Patches, Pairs, BandPairs)}
