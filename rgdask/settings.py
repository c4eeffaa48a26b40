"""Objects that own their settings, the types of those settings, and the registries that name such objects."""

import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from rgdask.errors import cause_of, listed

MOST_COMPONENTS = 2048
MOST_LISTED = 64
MOST_BANDS = 256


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


Word = BeforeValidator(_word)
Number = BeforeValidator(_number)
Several = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])
Count = Annotated[int, Field(ge=1, le=2**62), Number]
Seed = Annotated[int, Field(ge=0, le=2**62), Number]
Positive = Annotated[float, Field(gt=0), Number]
Counts = Annotated[
    list[Count], Field(min_length=1, max_length=MOST_LISTED), Several, AfterValidator(lambda v: sorted(set(v)))
]
Text = Annotated[str, Field(min_length=1)]
Path = Annotated[str, PlainValidator(_path)]


class Settings(BaseModel):
    """Its annotated attributes are validated, and cannot change."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    def changed(self, **settings: Any) -> Self:
        return self.model_copy(update=settings)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((type(self), *(own for own in self.__dict__.values() if isinstance(own, int | float | str))))


def imported(module: str) -> ModuleType:
    if "" not in sys.path:  # so that a file in the current folder is found by `rgdask` as by `python -m`
        sys.path.append("")
    return import_module(module)


Registered = TypeVar("Registered")


@dataclass(frozen=True)
class Registry(Generic[Registered]):
    """Finds a class by the name that a user gives: one of ours, an entry point's, or "module:Class"."""

    base: type[Registered]
    group: str  # of entry points
    ours: dict[str, type[Registered]]

    def find(self, name: object) -> type[Registered]:
        found = name if isinstance(name, type) else self._named(str(name).strip() if name is not None else "none")
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise ValueError(f"should be a subclass of rgdask.{self.base.__name__}")
        return found

    def registered(self, name: str) -> type[Registered] | None:
        """Safe for a name that was read from a store: only what an installed package offers is imported."""
        if name.lower() in self.ours:
            return self.ours[name.lower()]
        offered = (point for point in entry_points(group=self.group) if name in (point.name, point.value))
        return next((point.load() for point in offered), None)

    def known(self, name: str) -> type[Registered] | None:
        """The same, or else a class of a module that this process has imported already."""
        module, _, attribute = name.partition(":")
        found = self.registered(name) or vars(sys.modules.get(module, sys)).get(attribute)
        return found if isinstance(found, type) and issubclass(found, self.base) else None

    def name_of(self, cls: type[Registered]) -> str:
        own = (name for name, ours in self.ours.items() if ours is cls)
        return next(own, f"{cls.__module__}:{cls.__qualname__}")

    def _named(self, name: str) -> object:
        if found := self.registered(name):
            return found
        module, colon, attribute = name.partition(":")
        if not colon:
            known = [*self.ours, *entry_points(group=self.group).names]
            raise ValueError(f"should be {listed(map(repr, known), 30)}, or 'module:Class'; got {name!r:.60}")
        try:
            return getattr(imported(module), attribute)
        except Exception as error:  # whatever the user's module raises
            raise ValueError(f"{name} cannot be imported: {cause_of(error)}") from None
