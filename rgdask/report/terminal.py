"""The closing summary of a run."""

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Column, Table

from rgdask.errors import printable
from rgdask.report import checks, findings, tables
from rgdask.report.labels import experiments_in
from rgdask.report.table import Table as Shown
from rgdask.storage.locations import beside

_MOST_LAGS, _MOST_BANDS, _MOST_ROWS = 6, 4, 48


def say(console: Console, *lines: str, style: str | None = None) -> None:
    """Names and paths are users' text, and must not steer the terminal."""
    console.print("\n".join(map(printable, lines)), style=style)


def print_summary(result: xr.DataTree, url: str, console: Console) -> None:
    first, *rest = findings.headline(result).split("\n")
    say(console, "", first, style="bold")
    say(console, *rest)
    for study in experiments_in(result):
        _print(tables.summary_table(result, study, _MOST_LAGS if study == "pairs" else 64, _MOST_BANDS), console)
        _print(tables.group_table(result, study, 1, _MOST_BANDS), console)
        _print(tables.comparison_table(result, study, "groups", _MOST_BANDS // 2), console)
    say(console, "", *checks.notes(result), f"Result: {url}", f"Report: {beside(url, '.html')}")
    say(console, f"Tables: {beside(url, '.tables')}")


def _print(own: Shown | None, console: Console) -> None:
    if own is None:
        return
    columns = [
        Column(printable(name), justify="left" if at < len(own.keys) else "right", overflow="fold")
        for at, name in enumerate(own.header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1))
    for row in own.rows[:_MOST_ROWS]:
        table.add_row(*map(printable, row))
    console.print(f"\n{own.title}", style="bold")
    console.print(table)
    console.print(own.caption + " A selection." * (own.is_selection or len(own.rows) > _MOST_ROWS), style="dim")
