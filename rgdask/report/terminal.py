"""The closing summary of a run."""

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Column, Table

from rgdask.errors import printable
from rgdask.report import checks, findings, tables
from rgdask.report.labels import studies_in
from rgdask.storage.locations import beside

_MOST_LAGS = 6


def say(console: Console, *lines: str, style: str | None = None) -> None:
    """Names and paths are users' text, and must not steer the terminal."""
    console.print("\n".join(map(printable, lines)), style=style)


def print_summary(result: xr.DataTree, url: str, console: Console) -> None:
    first, *rest = findings.headline(result).split("\n")
    say(console, "", first, style="bold")
    say(console, *rest)
    for study in studies_in(result):
        own = tables.summary_table(result, study, _MOST_LAGS if study == "pairs" else 64)
        columns = [Column(name, justify="right" if at > 1 else "left") for at, name in enumerate(own.header)]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1))
        for row in own.rows:
            table.add_row(*row)
        console.print(f"\n{own.title}", style="bold")
        console.print(table)
        console.print(own.caption, style="dim")
    say(console, "", *checks.notes(result), f"Result: {url}", f"Report: {beside(url, '.html')}")
