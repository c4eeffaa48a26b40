"""The report's tables as files: tidy CSV, and LaTeX."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pandas as pd

from rgdask.errors import InputError
from rgdask.report.latex import latex_of
from rgdask.report.table import Table
from rgdask.storage import locations

_INDEX, _MARK = "README.txt", b"These tables were written by rgdask"
_ABOUT = _MARK.decode() + ", which writes them anew with its report. The LaTeX needs booktabs and longtable.\n\n"


def check_tables_replaceable(folder: str) -> None:
    if locations.entries(folder) and not (locations.read(f"{folder}/{_INDEX}") or b"").startswith(_MARK):
        raise InputError(f"{folder} was not written by rgdask, and is never replaced. Move it")


def write_tables(tables: Sequence[Table], folder: str) -> None:
    def write_index(names: list[str]) -> None:
        locations.write(f"{folder}/{_INDEX}", [(_ABOUT + "".join(f"{name}\n" for name in names)).encode()])

    listed = (locations.read(f"{folder}/{_INDEX}") or b"").decode().splitlines()[2:]
    study = folder.rpartition("/")[2].removesuffix(".tables")
    files: dict[str, Callable[[], Iterator[bytes]]] = {}
    for table in tables:
        files |= {f"{table.name}.csv": partial(_csv, table), f"{table.name}.tex": partial(latex_of, table, study)}
    stale = [name for name in locations.entries(folder) if name in listed and name not in files]
    write_index([*files, *stale])
    for name, pieces in files.items():
        locations.write_from(f"{folder}/{name}", pieces)
    for name in stale:
        locations.remove(f"{folder}/{name}")
    if stale:
        write_index([*files])


def _as_text(cell: object) -> object:
    """A spreadsheet would take some texts for formulas, and shows those as text after an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def csv_of(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield one CSV file of these parts, in which users' text stays text."""
    for at, frame in enumerate(frames):
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            if changed := {cell: _as_text(cell) for cell in pd.unique(frame[name]) if _as_text(cell) != cell}:
                frame = frame.assign(**{name: frame[name].replace(changed)})
        yield frame.to_csv(index=False, header=not at, lineterminator="\n").encode(errors="backslashreplace")


def _csv(table: Table) -> Iterator[bytes]:
    return csv_of(table.frames())
