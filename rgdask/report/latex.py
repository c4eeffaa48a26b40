"""A table as LaTeX that fits the text width of the class `article`."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from rgdask.errors import printable
from rgdask.report.table import Table

# Widths are in points, for Computer Modern in \footnotesize.
_TEXT_WIDTH = 340.0  # `article` has 345 at 10 pt, and more at its larger sizes
_PADDING = 3.0  # on either side of a cell
_WIDEST_CELL = 120.0  # of a value; a longer one is a sentence, and is wrapped
_LEAST_FOR_KEYS = 170.0  # before the values go on in a further table
_LINES_AT_ONCE = 2**14

_ESCAPED = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "…": r"\ldots{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "°": r"$^\circ$", "Δ": r"$\Delta$", "ν": r"$\nu$", "π": r"$\pi$"}
    | {"≤": r"$\leq$", "≥": r"$\geq$", "μ": r"$\mu$", "σ": r"$\sigma$", "α": r"$\alpha$", "β": r"$\beta$"}
    | {"\1": r"\allowbreak{}"}  # `printable` has spelled out any of the user's
)
_MINUS = re.compile(r"(?<![\w./-])-(?=\d)")
_PLACES_TO_BREAK = re.compile(r"[/_#.]|[^\s/_#.]{4}(?=[^\s/_#.]{8})")


def latex_of(table: Table, study: str) -> Iterator[bytes]:
    """Yield a `longtable`. Long text is wrapped, and columns that would not fit go on in further ones."""
    header, keys = table.header, len(table.keys)
    widths = [max(map(_width, heading.split() or [""])) for heading in header]  # a heading may be wrapped
    for line in islice(table.lines(), _LINES_AT_ONCE):
        widths = [max(width, _width(cell)) for width, cell in zip(widths, line, strict=True)]
    widths[keys:] = [min(width, _WIDEST_CELL) for width in widths[keys:]]
    room_for_keys = max(_TEXT_WIDTH - _span(widths[keys:]), min(_span(widths[:keys]), _LEAST_FOR_KEYS))
    if _span(widths[keys:]) + keys * _WIDEST_CELL / 2 <= _TEXT_WIDTH:  # wrapping the keys is enough
        room_for_keys = _TEXT_WIDTH - _span(widths[keys:])
    widths[:keys] = _narrowed(widths[:keys], room_for_keys)

    label = re.sub(r"[^A-Za-z0-9]+", "-", f"{study} {table.name}").strip("-")
    for number, columns in enumerate(_runs_that_fit(widths, keys)):
        caption = f"{table.title}, continued." if number else f"{table.title}. {table.caption}".strip()
        suffix = f"-{number + 1}" if number else ""
        yield from _longtable(table, [*range(keys), *columns], widths, caption, f"tab:{label}{suffix}")


def _longtable(table: Table, columns: list[int], widths: list[float], caption: str, label: str) -> Iterator[bytes]:
    sides = ["l" if at < len(table.keys) or widths[at] == _WIDEST_CELL else "r" for at in columns]

    def line(cells: Sequence[str], anchor: str = "t") -> str:
        set_cells = (_cell(cells[at], widths[at], side, anchor) for at, side in zip(columns, sides, strict=True))
        return " & ".join(set_cells) + " \\\\\n"

    head = f"\\toprule\n{line(table.header, 'b')}\\midrule\n"
    yield (
        f"\\begingroup\\footnotesize\\setlength{{\\tabcolsep}}{{{_PADDING:g}pt}}\n"
        f"\\begin{{longtable}}{{{''.join(sides)}}}\n\\caption{{{_text(caption)}}}\\label{{{label}}} \\\\\n"
        f"{head}\\endfirsthead\n{head}\\endhead\n"
    ).encode()
    lines = table.lines()
    while some := list(islice(lines, _LINES_AT_ONCE)):
        yield "".join(map(line, some)).encode()
    yield b"\\bottomrule\n\\end{longtable}\n\\endgroup\n"


def _text(text: str) -> str:
    return _MINUS.sub("−", printable(text)).translate(_ESCAPED)


@lru_cache(maxsize=2**14)
def _cell(text: str, width: float, side: str, anchor: str) -> str:
    if _width(text) <= width:
        return _text(text)
    breakable = _PLACES_TO_BREAK.sub("\\g<0>\1", _MINUS.sub("−", printable(text))).translate(_ESCAPED)
    ragged = r"\raggedright" if side == "l" else r"\raggedleft"
    return rf"\parbox[{anchor}]{{{width:.1f}pt}}{{{ragged}\strut {breakable}\strut}}"


@lru_cache(maxsize=2**14)
def _width(text: str) -> float:
    """Return a width that the text does not exceed once it is set."""
    narrow = sum(character in " .,:;'()/ijlft" for character in text)
    ordinary = sum(character in "0123456789abcdeghknopqrsuvxyz_" for character in text)
    widest = sum(character in "MW@…" for character in text)
    return 3.0 * narrow + 4.5 * ordinary + 7.0 * (len(printable(text)) - narrow - ordinary) + 2.0 * widest


def _span(widths: Sequence[float]) -> float:
    return sum(widths) + 2 * _PADDING * len(widths)


def _narrowed(widths: list[float], room: float) -> list[float]:
    """Return the widths with the widest cut down until all fit in this room."""
    widest = max(widths)
    while widest > 1 and _span([min(width, widest) for width in widths]) > room:
        widest -= 1
    return [min(width, widest) for width in widths]


def _runs_that_fit(widths: list[float], keys: int) -> list[list[int]]:
    """Share the columns of values among as few tables as fit, each of which repeats the keys."""
    runs: list[list[int]] = [[]]
    for column in range(keys, len(widths)):
        if runs[-1] and _span([widths[at] for at in (*range(keys), *runs[-1], column)]) > _TEXT_WIDTH:
            runs.append([])
        runs[-1].append(column)
    return runs
