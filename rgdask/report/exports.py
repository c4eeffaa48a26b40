"""The report's tables as files: tidy CSV, and LaTeX."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from rgdask.report.latex import latex_of
from rgdask.report.table import Table
from rgdask.report.written import ReportFiles

_ABOUT = (
    "These tables were written by rgdask, which writes them anew with its report. Copy one before you edit it.\n"
    "The LaTeX needs booktabs and longtable.\n"
)


def write_tables(tables: Sequence[Table], study: str, files: ReportFiles) -> None:
    files.write(".tables/README.txt", [_ABOUT.encode()])
    for table in tables:
        files.write(f".tables/{table.name}.csv", csv_of(table.frames()))
        files.write(f".tables/{table.name}.tex", latex_of(table, study))


def _as_text(cell: object) -> object:
    """A spreadsheet would take some texts for formulas, and shows those as text after an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" \n").startswith(tuple("=+-@\t\r")) else cell


def csv_of(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield one CSV file of these parts, in which users' text stays text."""
    for at, frame in enumerate(frames):
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            if changed := {cell: _as_text(cell) for cell in pd.unique(frame[name]) if _as_text(cell) != cell}:
                frame = frame.assign(**{name: frame[name].replace(changed)})
        # Only the characters of the line end make the writer quote a cell, so both must be in it.
        yield frame.to_csv(index=False, header=not at, lineterminator="\r\n").encode(errors="backslashreplace")
