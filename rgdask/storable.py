"""The dataclasses that may be read back from a store."""

_SUBCLASSES: dict[str, list[type]] = {}


class Storable:
    """A user's subclass is found by its name once it is defined, and is never imported by that name."""

    def __init_subclass__(cls) -> None:
        _SUBCLASSES[name_of(cls)] = [*_latest_whole(_SUBCLASSES.get(name_of(cls), [])), cls]


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__name__}"


def _latest_whole(classes: list[type]) -> list[type]:
    """Unpickling a script's class makes an empty one of the same name, and drops it if the real one is there."""
    return [cls for cls in classes if "__dataclass_fields__" in vars(cls)][-1:] or classes[:1]


def defined() -> dict[str, type]:
    return {name: _latest_whole(classes)[0] for name, classes in _SUBCLASSES.copy().items()}
