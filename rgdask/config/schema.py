"""The keys of a config, their defaults, and which of them apply to which kind of corpus."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self, TypeAlias

from dask.utils import parse_bytes
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from rgdask.transforms.ica import ALGORITHMS, CONTRASTS
from rgdask.transforms.methods import METHODS

MOST_COMPONENTS = 2048
MOST_PATCH_SIDE = 45
MOST_LAG = 65_536
MOST_LISTED = 64
MOST_PAIRS = 20_000_000


def _word(value: object) -> object:
    return "none" if value is None else value.strip().lower() if isinstance(value, str) else value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _path(value: object) -> str:
    """Not validated as a string, which would refuse the bytes of a folder's name that are not UTF-8."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "" or "\0" in str(value):
        raise ValueError("should be a path or a URL")
    return str(value)


def _unique(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _memory(value: str) -> str:
    with suppress(OverflowError):
        if value.lower() == "auto":
            return "auto"
        if 10**6 <= parse_bytes(value) < 2**62:
            return value
    raise ValueError("should be 'auto' or a size with its unit, such as 2GB")


Word = BeforeValidator(_word)
Several = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])
Count = Annotated[int, Field(ge=1, le=2**62), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Counts = Annotated[
    list[Count],
    Field(min_length=1, max_length=MOST_LISTED),
    Several,
    AfterValidator(lambda v: sorted(set(v))),
]
Text = Annotated[str, Field(min_length=1)]
Path = Annotated[str, PlainValidator(_path)]
BandEdge = Annotated[Positive, Field(ge=1e-4, le=100)]
Kind = Literal["images", "sounds", "vectors"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Corpus(Section):
    kind: Annotated[Kind, Word]
    source: Annotated[list[Path], Field(min_length=1), Several]
    variable: Text | None = None
    store: Path | None = None
    unreadable: Annotated[Literal["stop", "skip"], Word] = "stop"
    limit: Count | None = None
    flat: Annotated[Literal["exclude", "keep"], Word] = "exclude"
    normalize: Annotated[Literal["none", "rms"], Word] = "none"
    crop: Count | None = None
    log: bool = True
    floor: Annotated[Positive, Field(lt=1)] = 0.01
    rate: Annotated[Count, Field(ge=100, le=1_000_000)] | None = None
    segment: Annotated[Positive, Field(ge=0.01, le=1e9)] | None = None


class Filter(Section):
    kind: Annotated[Literal["annulus", "gammatone", "none"], Word] = "none"
    band: tuple[BandEdge, BandEdge] = (0.25, 1.0)
    edge: Annotated[float, Field(ge=0, le=8), BeforeValidator(_number)] = 1.0
    frequency: Annotated[Positive, Field(ge=10)] = 3078.0


class Patches(Section):
    sizes: Counts = [3, 7, 15]
    samples: Count | None = None


class Pairs(Section):
    lags: Counts | None = None  # for sounds the default follows the rate
    samples: Annotated[Count, Field(le=MOST_PAIRS)] = 1_000_000
    neighbors: Annotated[Count, Field(le=100)] = 3


class Ica(Section):
    algorithm: Annotated[Literal[ALGORITHMS], Word] = "fastica"  # type: ignore[valid-type]
    contrast: Annotated[Literal[CONTRASTS], Word] = "exp"  # type: ignore[valid-type]
    deflation: bool = False
    samples: Annotated[Count, Field(ge=1000)] | None = None


class Jobqueue(BaseModel):
    model_config = ConfigDict(extra="allow")
    kind: Annotated[Literal["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab"], Word]
    jobs: Annotated[Count, Field(le=10_000)] = 1


class Cluster(Section):
    workers: Annotated[Count, Field(le=1024)] | None = None
    memory_limit: Annotated[str, AfterValidator(_memory)] = "auto"
    address: Text | None = None
    jobqueue: Jobqueue | None = None
    timeout: Annotated[Positive, Field(le=1e7)] | None = None


MethodName: TypeAlias = Annotated[Literal[tuple(METHODS)], Word]  # type: ignore[valid-type]

ONLY_FOR = {
    "corpus.crop": ["images"],
    "corpus.log": ["images"],
    "corpus.floor": ["images"],
    "corpus.rate": ["sounds"],
    "corpus.segment": ["sounds"],
    "filter.band": ["images"],
    "filter.edge": ["images"],
    "filter.frequency": ["sounds"],
    "patches.sizes": ["images", "sounds"],
    "pairs.lags": ["images", "sounds"],
    "pairs.samples": ["images", "sounds"],
    "pairs.neighbors": ["images", "sounds"],
}
FILTER_FOR = {"images": "annulus", "sounds": "gammatone", "vectors": "none"}


class Config(Section):
    corpus: Corpus
    filter: Annotated[Filter, BeforeValidator(lambda v: v if isinstance(v, dict) else {"kind": v})] = Filter()
    patches: Patches | None = Patches()
    pairs: Pairs | None = Pairs()
    methods: Annotated[list[MethodName], Field(min_length=1), Several, AfterValidator(_unique)] = [
        "pca",
        "ica",
        "rg",
    ]
    ica: Ica = Ica()
    fit: Annotated[Literal["global", "item"], Word] = "global"
    model: Path | None = None
    seed: Annotated[int, Field(ge=0, le=2**62), BeforeValidator(_number)] = 0
    cluster: Annotated[Cluster, BeforeValidator(lambda v: {} if v is None else v)] = Cluster()
    output: Path

    @model_validator(mode="after")
    def _follow_the_kind(self) -> Self:
        kind, given = self.corpus.kind, set(self.model_fields_set)
        for path, kinds in ONLY_FOR.items():
            name, key = path.split(".")
            section = getattr(self, name)
            if kind not in kinds and section and key in section.model_fields_set and getattr(section, key) is not None:
                raise ValueError(f"{path} applies to {' and '.join(kinds)}, not to {kind}. Remove it")
        if "kind" not in self.filter.model_fields_set:
            self.filter.kind = FILTER_FOR[kind]  # type: ignore[assignment]
        if kind == "images" and self.pairs and not self.pairs.lags:
            self.pairs.lags = [1, 2, 4, 8, 16, 32]
        if kind == "sounds" and "patches" not in given:
            self.patches = None
        if kind == "sounds" and "fit" not in given and not self.model:
            self.fit = "item"
        if kind == "vectors":
            self.pairs = None
            self.methods = self.methods if "methods" in given else ["pca", "rg"]
        for wrong, message in self._conflicts():
            if wrong:
                raise ValueError(message)
        return self

    def _conflicts(self) -> list[tuple[object, str]]:
        kind, (low, high) = self.corpus.kind, self.filter.band
        largest = MOST_PATCH_SIDE if kind == "images" else MOST_COMPONENTS
        return [
            (
                self.filter.kind not in ("none", FILTER_FOR[kind]),
                f"filter.kind: {self.filter.kind} does not apply to {kind}. Use {FILTER_FOR[kind]}",
            ),
            (
                low >= min(high, 1),
                "filter.band: the low edge must be below the high edge and below 1 (units of π radians per pixel)",
            ),
            (
                not (self.patches or self.pairs),
                "patches and pairs are both off, which leaves nothing to measure",
            ),
            (
                self.patches and max(self.patches.sizes) > largest,
                f"patches.sizes: the limit for {kind} is {largest} ({MOST_COMPONENTS:,} components)",
            ),
            (self.pairs and max(self.pairs.lags or [0]) > MOST_LAG, f"pairs.lags: the limit is {MOST_LAG:,}"),
            (
                self.model and self.fit == "item",
                "model measures with a stored global fit. Remove `fit: item`",
            ),
            (self.cluster.address and self.cluster.jobqueue, "cluster: give address or jobqueue, not both"),
        ]

    def resolved(self) -> dict[str, Any]:
        """Every key that applies, fit to be stored: what goes to dask-jobqueue may hold secrets."""
        settings = self.model_dump()
        settings["filter"]["band"] = list(self.filter.band)
        for path, kinds in ONLY_FOR.items():
            name, key = path.split(".")
            if self.corpus.kind not in kinds and settings[name]:
                del settings[name][key]
        if self.filter.kind == "none":
            settings["filter"] = {"kind": "none"}
        if jobqueue := self.cluster.jobqueue:
            settings["cluster"]["jobqueue"] = {"kind": jobqueue.kind, "jobs": jobqueue.jobs}
        return settings
