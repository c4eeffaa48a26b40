"""Telling whether a user's own method, filter or measure has changed.

What code depends on cannot be traced completely. So its fingerprint is the class's own code, its settings, and what it
does to a small fixed input. An edit that none of those shows needs `--overwrite`, which always computes anew.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType

import numpy as np
from threadpoolctl import threadpool_limits

from rgdask.errors import InputError
from rgdask.filters import Filter
from rgdask.measures import Measure
from rgdask.methods import Method
from rgdask.methods.frame import fit_frame
from rgdask.methods.model import Model
from rgdask.neighborhoods.moments import moments_of
from rgdask.neighborhoods.neighborhood import Neighborhood
from rgdask.neighborhoods.sampling import Population
from rgdask.neighborhoods.vectors import Rows
from rgdask.pipeline.fitting import Data, fit
from rgdask.runtime.keys import digest_of_settings, is_ours
from rgdask.runtime.tasks import InMemory
from rgdask.settings import Settings
from rgdask.storage.digests import digest

_DIMENSIONS = (4, 9, 16, 64)  # a method is tried on the first of these that it takes
_VECTORS_PER_COMPONENT = 100
_DIGITS = 6  # another processor may round the later ones otherwise
_RATE = 44_100


def fingerprint(plugin: Settings) -> str:
    """Return a digest that changes with a plug-in's own code, its settings, and what it does."""
    trials = _trials_of(plugin)
    return digest(own_code(type(plugin)), digest_of_settings(dict(plugin)), [_outcome(trial) for trial in trials])


def fingerprint_of_model(model: Model) -> str:
    """Return the same for a fitted model that has steps or a density of the user's."""
    classes = [type(part) for part in (*model.steps, model.density)]
    x = model.mean[:, None] + model.spread * _vectors(len(model.mean), 16)
    return digest(list(map(own_code, classes)), _outcome(partial(_responses_of_model, model, x)))


@dataclass(frozen=True)
class SameCode:
    """Checks that a worker runs the plug-ins as the client does."""

    plugins: Sequence[Settings]
    fingerprints: Sequence[str]

    @classmethod
    def of(cls, plugins: Sequence[Settings]) -> "SameCode | None":
        distinct = [plugin for at, plugin in enumerate(plugins) if plugin not in plugins[:at]]
        return cls(distinct, list(map(fingerprint, distinct))) if distinct else None

    @property
    def key(self) -> str:
        return digest(self.fingerprints)

    def check(self, host: str) -> None:
        for plugin, expected in zip(self.plugins, self.fingerprints, strict=True):
            if fingerprint(plugin) != expected:
                raise InputError(
                    f"a worker on {host} has another {type(plugin).__module__} than this machine, or another module "
                    "that it uses. If you edited it meanwhile, run again. Otherwise install the same for every "
                    "worker, and restart them"
                )


def own_code(cls: type) -> object:
    """Describe the functions of a user's class and of its bases as they were loaded, since a notebook has no file."""
    described = []
    for base in cls.__mro__:
        if is_ours(base):
            break
        members = {name: getattr(member, "fget", member) for name, member in sorted(vars(base).items())}
        functions = {name: getattr(member, "__func__", member) for name, member in members.items()}
        written_here = {
            name: (
                _instructions(function.__code__),
                digest_of_settings([function.__defaults__, function.__kwdefaults__]),
            )
            for name, function in functions.items()
            if isinstance(function, FunctionType) and function.__module__ == base.__module__ and name[:2] != "__"
        }
        described.append((base.__name__, written_here))
    return described


def _instructions(code: object) -> object:
    """Describe code without its line numbers, in a form whose `repr` is the same in every process."""
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, list(map(_instructions, code.co_consts))
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


def _outcome(trial: Callable[[], Iterator[object]]) -> object:
    """Return a few digits of each array that a trial yields. Code that draws unseeded numbers has none to compare."""

    def attempt() -> list[str]:
        summaries = []
        try:
            for values in trial():
                numbers = np.nan_to_num(np.asarray(values, float).ravel(), posinf=0, neginf=0)
                weighted = numbers + np.roll(numbers, 1) / 2 + np.sin(np.arange(len(numbers)))  # so that signs count
                summaries.append(f"{np.abs(numbers).sum() + np.abs(weighted).sum():.{_DIGITS}g}")
        except Exception as error:  # whatever the user's code raises is a part of what it does
            summaries.append(type(error).__name__)
        return summaries

    with warnings.catch_warnings(), threadpool_limits(1), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        first = attempt()
        return first if attempt() == first else None


def _trials_of(plugin: Settings) -> list[Callable[[], Iterator[object]]]:
    if isinstance(plugin, Filter):
        return [partial(_responses_of_filter, plugin, *case) for case in (((64, 64), 0), ((4096, 1), _RATE))]
    return [partial(_responses_of_method if isinstance(plugin, Method) else _responses_of_measure, plugin)]  # type: ignore[arg-type]


def _vectors(d: int, count: int) -> np.ndarray:
    """Return (component, vector) values that are correlated, skewed and heavy-tailed, and the same every time."""
    rng = np.random.RandomState(0)  # whose stream NumPy never changes
    return (np.eye(d) + rng.normal(size=(d, d)) / d) @ (rng.laplace(size=(d, count)) + rng.exponential(size=(d, count)))


def _responses_of_filter(filter: Filter, shape: tuple[int, int], rate: int) -> Iterator[object]:
    yield filter.apply_bands(_vectors(1, shape[0] * shape[1]).reshape(shape), rate)
    for band in filter.bands(rate).values():
        yield [*(band.margins(rate) or ()), band.startup(rate), band.lead(rate), band.step(), *band.spoiled(rate)]


@dataclass(frozen=True)
class _Block:
    rows: Rows

    def vectors(self, neighborhood: Neighborhood) -> list[Rows]:
        return [self.rows]


def _rows(x: np.ndarray) -> Rows:
    return Rows.of(np.ascontiguousarray(x.T), Population("", x.shape[1]))


def _responses_of_method(method: Method) -> Iterator[object]:
    for d in _DIMENSIONS:
        with suppress(InputError):
            method.check(d)
            x, runner = _vectors(d, _VECTORS_PER_COMPONENT * d), InMemory()
            wanted = Data([_Block(_rows(x))], Neighborhood.patch(1, d)), method
            (model,) = runner.results([fit(runner, [wanted])[wanted]])
            if isinstance(model, Model):
                yield from _responses_of_model(model, x)
                return


def _responses_of_model(model: Model, x: np.ndarray) -> Iterator[object]:
    yield from model.forward(x)
    yield model.log_density(x)


def _responses_of_measure(measure: Measure) -> Iterator[object]:
    for d in _DIMENSIONS[:3]:
        x = _vectors(d, _VECTORS_PER_COMPONENT * d)
        yield measure.of(x, fit_frame(moments_of(_rows(x))).whitened())
