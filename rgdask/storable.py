"""The dataclasses that may be read back from a store."""

from typing import ClassVar


class Storable:
    """A user's subclass is found by its name once it is defined, and is never imported by that name."""

    defined: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        Storable.defined[name_of(cls)] = cls


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__name__}"
