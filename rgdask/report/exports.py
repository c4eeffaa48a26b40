"""The report's tables as files: tidy CSV, and LaTeX."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import pandas as pd

from rgdask.errors import InputError, printable
from rgdask.report.table import Table
from rgdask.storage import locations

_INDEX, _MARK = "README.txt", b"These tables were written by rgdask"
_ABOUT = _MARK.decode() + ", which writes them anew with its report. The LaTeX needs booktabs and longtable.\n\n"
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "×": r"$\times$", "Δ": r"$\Delta$", "…": r"\ldots{}"}
)


def check_tables_replaceable(folder: str) -> None:
    if locations.entries(folder) and not (locations.read(f"{folder}/{_INDEX}") or b"").startswith(_MARK):
        raise InputError(f"{folder} was not written by rgdask, and is never replaced. Move it")


def write_tables(tables: Sequence[Table], folder: str) -> None:
    def write_index(names: list[str]) -> None:
        locations.write(f"{folder}/{_INDEX}", [(_ABOUT + "".join(f"{name}\n" for name in names)).encode()])

    listed = (locations.read(f"{folder}/{_INDEX}") or b"").decode().splitlines()[2:]
    files = {f"{table.name}.{suffix}": partial(text, table) for table in tables for suffix, text in _FORMATS.items()}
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


def _csv(table: Table) -> Iterator[bytes]:
    for at, frame in enumerate(table.frames()):
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            if changed := {own: _as_text(own) for own in pd.unique(frame[name]) if _as_text(own) != own}:
                frame = frame.assign(**{name: frame[name].replace(changed)})
        yield frame.to_csv(index=False, header=not at, lineterminator="\n").encode(errors="backslashreplace")


def _latex(table: Table) -> Iterator[bytes]:
    def line(cells: Sequence[str]) -> str:
        return "\0".join(map(printable, cells)).translate(_LATEX).replace("\0", " & ") + " \\\\\n"

    aligned = "l" * len(table.keys) + "r" * (len(table.header) - len(table.keys))
    caption = f"{table.title}. {table.caption}".strip().translate(_LATEX)
    head = f"\\toprule\n{line(table.header)}\\midrule\n"
    yield f"\\begin{{longtable}}{{{aligned}}}\n\\caption{{{caption}}} \\\\\n".encode()
    yield f"{head}\\endfirsthead\n{head}\\endhead\n".encode()
    lines = table.lines()
    while some := list(islice(lines, 2**14)):
        yield "".join(map(line, some)).encode()
    yield b"\\bottomrule\n\\end{longtable}\n"


_FORMATS = {"csv": _csv, "tex": _latex}
