"""The keys of a config. Kinds, filters, methods and measures bring their own."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from rgdask.config.experiments import BandPairs, Experiment, Pairs, Patches
from rgdask.config.named import described_method, methods_from
from rgdask.corpus.kinds import KINDS, Kind
from rgdask.corpus.limits import MOST_LAG
from rgdask.corpus.settings import Corpus
from rgdask.filters import FILTERS, Filter
from rgdask.methods import Method
from rgdask.methods.ica import Search
from rgdask.runtime.cluster.settings import Cluster
from rgdask.runtime.keys import is_ours
from rgdask.settings import MOST_COMPONENTS, Count, Path, Seed, Settings, Word


class Ica(Search):
    samples: Annotated[Count, Field(ge=1000)] | None = None


class _KindName(Settings):
    kind: Annotated[Literal[tuple(KINDS)], Word]  # type: ignore[valid-type]


def _misplaced(path: str, kinds: list[str], kind: str) -> ValueError:
    return ValueError(f"{path} applies to {' and '.join(kinds)}, not to {kind}. Remove it")


def _section(settings: dict[str, Any], name: str) -> Mapping[str, Any]:
    return settings[name] if isinstance(settings.get(name), Mapping) else {}


def _corpus_from(value: object) -> object:
    """A config's `corpus` holds the settings of its kind beside its own."""
    if not isinstance(value, Mapping):
        return value
    kind = KINDS[_KindName(**{key: value[key] for key in value if key == "kind"}).kind]
    settings = {key: own for key, own in value.items() if key not in kind.model_fields}
    for key in list(settings):
        kinds = [other.name for other in KINDS.values() if key in other.model_fields]
        if kinds and settings.pop(key) is not None:
            raise _misplaced(f"corpus.{key}", kinds, kind.name)
    return settings | {"kind": kind(**{key: value[key] for key in value if key in kind.model_fields})}


def filter_from(value: object, kind: Kind) -> Filter:
    settings = dict(value) if isinstance(value, Mapping) else {"kind": value}
    default = kind.defaults["filter"]
    given = settings.pop("kind", default)
    if isinstance(given, Filter):  # from Python
        settings = dict(given) | settings
        given = type(given)
    cls = FILTERS.find(given)
    if kind.name not in cls.suits:
        raise ValueError(f"filter.kind: {FILTERS.name_of(cls)} does not apply to {kind.name}. Use {default}")
    for key in settings.keys() - cls.model_fields.keys():
        # Those of the kind's own filter may stay in the file, so that `--set filter.kind` can choose another.
        suited = [name for other in FILTERS.ours.values() if key in other.model_fields for name in other.suits]
        if suited and settings.pop(key) is not None and kind.name not in suited:
            raise _misplaced(f"filter.{key}", list(dict.fromkeys(suited)), kind.name)
    return cls(**settings)


class Config(Settings):
    corpus: Annotated[Corpus, BeforeValidator(_corpus_from)]
    filter: Filter
    patches: Patches | None = Patches()
    pairs: Pairs | None = Field(Pairs(), validate_default=True)
    methods: Annotated[dict[str, Method], BeforeValidator(methods_from)]
    ica: Ica = Ica()
    fit: Annotated[Literal["global", "group", "item"], Word] = "global"
    model: Path | None = None
    seed: Seed = 0
    cluster: Annotated[Cluster, BeforeValidator(lambda v: {} if v is None else v)] = Cluster()
    output: Path
    sweep: dict[str, list[Any]] = Field(default_factory=dict)
    points: tuple[Any, ...] = ()  # a sweep's studies, in the order of its combinations

    @model_validator(mode="before")
    @classmethod
    def _with_the_kinds_defaults(cls, settings: dict[str, Any]) -> dict[str, Any]:
        settings, defaults = {"filter": {}} | settings, {"methods": ["pca", "ica", "rg"]}
        corpus = _section(settings, "corpus")
        if (kind := KINDS.get(str(corpus.get("kind")).strip().lower())) is None:
            return defaults | settings  # validation says what is wrong with `corpus`
        for path in kind.fixed_keys:
            section, key = path.split(".")
            if _section(settings, section).get(key) is not None:
                raise _misplaced(path, [name for name, own in KINDS.items() if path not in own.fixed_keys], kind.name)
        if "pairs.lags" in kind.fixed_keys and not (pairs := _section(settings, "pairs")).get("across"):
            if keys := {"samples", "neighbors"} & set(pairs):
                raise ValueError(f"pairs.{min(keys)} applies to {kind.name} only with pairs.across. Remove it")
            settings["pairs"] = None
        shares_a_fit = settings.get("model") or corpus.get("test")
        return defaults | kind.defaults | ({"fit": "global"} if shares_a_fit else {}) | settings

    @field_validator("filter", mode="before")
    @classmethod
    def _filter_for_the_kind(cls, value: object, info: ValidationInfo) -> Filter:
        return filter_from(value, info.data["corpus"].kind) if "corpus" in info.data else FILTERS.ours["none"]()

    @field_validator("pairs")
    @classmethod
    def _with_default_lags(cls, pairs: Pairs | None, info: ValidationInfo) -> Pairs | None:
        if not pairs or pairs.lags is not None or "corpus" not in info.data:
            return pairs
        return pairs.changed(lags=info.data["corpus"].kind.default_lags(0) or None)

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        kind = self.corpus.kind
        if not self.experiments:
            raise ValueError("patches and pairs are both off, which leaves nothing to measure")
        if self.patches and max(self.patches.sizes) > kind.largest_patch:
            limit = f"{kind.largest_patch} ({MOST_COMPONENTS:,} components)"
            raise ValueError(f"patches.sizes: the limit for {kind.name} is {limit}")
        if self.pairs and max(self.pairs.lags or [0]) > MOST_LAG:
            raise ValueError(f"pairs.lags: the limit is {MOST_LAG:,}")
        if self.pairs and self.pairs.lags == [] and not self.pairs.across:
            raise ValueError("pairs.lags: should list at least one, unless pairs.across is set")
        if self.model and self.fit != "global":
            raise ValueError(f"model measures with a stored global fit. Remove `fit: {self.fit}`")
        if self.corpus.test and (self.model or self.fit == "item"):
            raise ValueError(
                "corpus.test needs a fit that items share. Set `fit: global` or `fit: group`, and no `model`"
            )
        if isinstance(self.corpus.test, list) and self.fit == "group":
            raise ValueError(
                "corpus.test: a group that is held out would have no fit. Give a share, or set `fit: global`"
            )
        searches = [method for method in self.methods.values() if isinstance(method, Search)]
        chosen = {search.algorithm for search in searches if "algorithm" in search.model_fields_set}
        self.ica.check_settings_apply({self.ica.algorithm, *chosen})
        if self.cluster.address and self.cluster.jobqueue:
            raise ValueError("cluster: give address or jobqueue, not both")
        return self

    @property
    def experiments(self) -> list[Experiment]:
        across = BandPairs.model_construct(**dict(self.pairs)) if self.pairs and self.pairs.across else None
        return [experiment for experiment in (self.patches, self.pairs, across) if experiment is not None]

    @property
    def outside(self) -> list[Settings]:
        """The user's own filter, methods and measures."""
        measures = [measure for experiment in self.experiments for measure in experiment.all_measures()]
        found = [own for own in (self.filter, *self.methods.values(), *measures) if not is_ours(type(own))]
        return [*found, *(own for point in self.points for own in point.outside)]

    def methods_of(self, experiment: Experiment) -> dict[str, Method]:
        """With the study's seed and `ica` for the settings that they were not given themselves."""
        return {name: self.completed(method, experiment) for name, method in self.methods.items()}

    def completed(self, method: Method, experiment: Experiment) -> Any:
        ica = dict(self.ica) | {"max_samples": self.ica.samples}
        return method.with_defaults(random_state=self.seed, **experiment.method_defaults(ica))

    def resolved(self) -> dict[str, Any]:
        """Every key that applies, fit to be stored: what goes to dask-jobqueue may hold secrets."""
        kind, jobqueue = self.corpus.kind, self.cluster.jobqueue
        settings: dict[str, Any] = dict(self) | {
            "corpus": dict(self.corpus) | {"kind": kind.name} | dict(kind),
            "filter": {"kind": FILTERS.name_of(type(self.filter)), **self.filter.model_dump(mode="json")},
            **{experiment.section: experiment.resolved() for experiment in self.experiments},
            "methods": [described_method(name, method) for name, method in self.methods.items()],
            "ica": dict(self.ica),
            "sweep": json.loads(
                json.dumps(self.sweep, default=lambda own: getattr(own, "__name__", None) or repr(own))
            ),
            "cluster": dict(self.cluster) | {"jobqueue": jobqueue and {"kind": jobqueue.kind, "jobs": jobqueue.jobs}},
        }
        del settings["points"]
        for section, key in (path.split(".") for path in kind.fixed_keys):
            (settings[section] or {}).pop(key, None)
        return settings
