"""Choosing among an item's channels, or a table's columns."""

from collections.abc import Sequence

from rgdask.errors import InputError, listed


def picked_among(names: Sequence[str], asked: Sequence[int | str], where: str) -> list[int]:
    """The positions of those that `corpus.columns` asks for. A number is a position, unless it can only be a name."""
    plain = [name.strip().lower() for name in names]

    def position(own: int | str) -> int:
        if isinstance(own, int) and -len(names) <= own < len(names):
            return own % len(names)
        found = [at for at, name in enumerate(names) if name == str(own)]
        found = found or [at for at, name in enumerate(plain) if name == str(own).strip().lower()]
        if len(found) != 1:
            raise InputError(
                f"corpus.columns: {where} has {'several' if found else 'no'} {own!r}. It has {listed(names, 40)}"
            )
        return found[0]

    picked = [position(own) for own in asked]
    if len(set(picked)) < len(picked):
        raise InputError(f"corpus.columns: it names {names[max(picked, key=picked.count)]} twice")
    return picked


def as_text(positions: Sequence[int]) -> str:
    """As a catalogue holds them."""
    return " ".join(map(str, positions))


def from_text(positions: str) -> list[int]:
    return [int(own) for own in positions.split()]
