"""The failures that end a command with a message instead of a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the config or the data. The message names the cause and the remedy."""


class MissingLibraryError(InputError, ImportError):
    """It is no fault of the file's, which is therefore never skipped as unreadable."""


class RunError(RuntimeError):
    """The machine or the cluster let the run down. What was finished is kept."""


class StorageError(RunError):
    """A disk or a remote store kept failing. That says nothing about the file that was asked for."""


def listed(names: Iterable[object], most: int = 12) -> str:
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def printable(text: str, keep: str = "") -> str:
    """With undecodable bytes and control characters spelled out, so that text cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def cause_of(error: BaseException) -> str:
    """A library's error, in one short line."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return printable((getattr(error, "strerror", None) or "; ".join(lines[:2]) or type(error).__name__)[:200])
