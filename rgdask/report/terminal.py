"""The closing summary of a run."""

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Column, Table

from rgdask.report import checks, findings, tables
from rgdask.report.labels import studies_in
from rgdask.storage.locations import beside

_MOST_LAGS = 6


def print_summary(result: xr.DataTree, url: str, console: Console) -> None:
    first, _, rest = findings.headline(result).partition("\n")
    console.print(f"\n{first}", style="bold")
    console.print(rest)
    for study in studies_in(result):
        own = tables.summary_table(result, study, _MOST_LAGS if study == "pairs" else 64)
        columns = [Column(name, justify="right" if at > 1 else "left") for at, name in enumerate(own.header)]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1))
        for row in own.rows:
            table.add_row(*row)
        console.print(f"\n{own.title}", style="bold")
        console.print(table)
        console.print(own.caption, style="dim")
    console.print()
    for note in checks.notes(result):
        console.print(note)
    console.print(f"Result: {url}\nReport: {beside(url, '.html')}")
