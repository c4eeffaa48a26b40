"""The report: one self-contained HTML file beside a result, with its figures and its tables as files."""

import base64
import io
import json
import os
import warnings
from importlib.resources import files
from typing import Any

import xarray as xr

from rgdask.report import checks, findings, fit_tables, tables
from rgdask.report.exports import write_tables
from rgdask.report.labels import experiments_in
from rgdask.report.paragraph import methods_paragraph
from rgdask.report.written import ReportFiles, check_report_is_its_own
from rgdask.results.opening import config_in
from rgdask.results.points import sweep_in
from rgdask.storage import locations

_FORMATS = {"pdf": {"Creator": "rgdask", "CreationDate": None}, "svg": {"Creator": "rgdask", "Date": None}}


def check_report_replaceable(url: str) -> None:
    """Refuse, before any work, a result whose report would replace a file that is not its own."""
    check_report_is_its_own(url)
    ReportFiles(url).check_replaceable()


def report_is_current(url: str, signature: str) -> bool:
    has_tables = locations.exists(locations.beside(url, ".tables"))
    return has_tables and signature.encode() in (locations.read(locations.beside(url, ".html")) or b"")


def write_report(result: xr.DataTree, path: str | os.PathLike[str]) -> str:
    """Write a result's page as NAME.html, its figures in NAME.figures and its tables in NAME.tables.

    Parameters
    ----------
    result
        From `run_study` or `open_result`.
    path
        NAME, NAME.html or NAME.zarr. Only the files of an earlier report are replaced, and only if they are unchanged.

    Returns
    -------
    str
        The page's path.
    """
    import jinja2

    url = locations.absolute(path).removesuffix(".html")
    stem, written = locations.beside(url, "").rpartition("/")[2], ReportFiles(url)
    written.check_replaceable()
    studies = experiments_in(result)
    summaries = [tables.summary_table(result, study, 6 if study == "pairs" else 64) for study in studies]
    groups, details = [], []
    for study in studies:
        groups += [tables.group_table(result, study), tables.comparison_table(result, study, "groups")]
        groups += [tables.comparison_table(result, study, key) for key in sweep_in(result)]
        details += [tables.comparison_table(result, study, "methods"), tables.item_table(result, study)]
    details += [*fit_tables.parameter_tables(result), fit_tables.bandwidth_table(result)]
    problems = tables.problem_table(result)
    write_tables(list(filter(None, [*summaries, *groups, *details, problems])), stem, written)
    template = jinja2.Template((files("rgdask") / "templates" / "report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        signature=result.attrs["signature"],
        name=url.rpartition("/")[2],
        stem=stem,
        finding=findings.headline(result).split("\n"),
        summaries=summaries,
        notes=checks.notes(result),
        figures=_write_figures(result, written),
        groups=list(filter(None, groups)),
        problems=problems,
        paragraph=methods_paragraph(result),
        details=list(filter(None, details)),
        config=json.dumps(config_in(result), indent=2, ensure_ascii=False),
        versions=json.loads(result.attrs["versions"]),
    )
    written.write(".html", [page.encode(errors="backslashreplace")])
    written.finish()
    return locations.beside(url, ".html")


def _write_figures(result: xr.DataTree, written: ReportFiles) -> list[tuple[Any, str]]:
    """Gives each exhibit, with its SVG as the page holds it."""
    import matplotlib

    from rgdask.report.figures import STYLE, exhibits

    figures = []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # of a group's name; the tables have it
        for exhibit in exhibits(result):
            if result.attrs["synthetic"]:
                exhibit.figure.supxlabel("Synthetic sample corpus", x=0.99, ha="right", fontsize=7, color="0.4")
            drawn = _drawn(exhibit.figure)
            for suffix, content in drawn.items():
                written.write(f".figures/{exhibit.name}.{suffix}", [content])
            figures.append((exhibit, base64.b64encode(drawn["svg"]).decode()))
    return figures


def _drawn(figure: Any) -> dict[str, bytes]:
    drawn = {}
    for suffix, metadata in _FORMATS.items():
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is half the cost, and once is enough
        drawn[suffix] = content.getvalue()
    return drawn
