"""The failures that end a command with a message instead of a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the config or the data. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """The machine or the cluster let the run down. What was finished is kept."""


def listed(names: Iterable[object], most: int = 12) -> str:
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
