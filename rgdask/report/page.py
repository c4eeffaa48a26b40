"""The report: one self-contained HTML file beside a result, with its figures and its tables as files."""

import base64
import io
import json
import os
import re
import warnings
from importlib.resources import files
from typing import Any

import xarray as xr

from rgdask.errors import InputError
from rgdask.report import checks, findings, fit_tables, tables
from rgdask.report.exports import check_tables_replaceable, write_tables
from rgdask.report.labels import experiments_in
from rgdask.report.paragraph import methods_paragraph
from rgdask.results.opening import config_in
from rgdask.results.points import sweep_in
from rgdask.storage import locations

_GENERATOR = b'<meta name="generator" content="rgdask'
_FORMATS = {"pdf": {"Creator": "rgdask", "CreationDate": None}, "svg": {"Creator": "rgdask", "Date": None}}
_FIGURE_FILE = re.compile(
    r"(delta_i|gain_by_size|mi_by_lag|radial|joint|kurtosis|bases|bandwidths|bands|band_pairs|band_joint|example|"
    r"history|sources|mixture|groups|sweep_.+)\.(pdf|svg)"
)


def _figure_files(url: str) -> set[str]:
    folder = locations.beside(url, ".figures")
    return {f"{folder}/{name}" for name in locations.entries(folder) if _FIGURE_FILE.fullmatch(name)}


def check_report_replaceable(url: str) -> None:
    for path, mark in {
        locations.beside(url, ".html"): _GENERATOR,
        **dict.fromkeys(_figure_files(url), b"rgdask"),
    }.items():
        if (content := locations.read(path)) is not None and mark not in content:
            raise InputError(f"{path} was not drawn by rgdask, and is never replaced. Move it")
    check_tables_replaceable(locations.beside(url, ".tables"))


def report_is_current(url: str, signature: str) -> bool:
    check_report_replaceable(url)
    has_tables = locations.exists(locations.beside(url, ".tables"))
    return has_tables and signature.encode() in (locations.read(locations.beside(url, ".html")) or b"")


def write_report(result: xr.DataTree, path: str | os.PathLike[str]) -> str:
    """Write a result's page as NAME.html, its figures in NAME.figures and its tables in NAME.tables.

    Parameters
    ----------
    result
        From `run_study` or `open_result`.
    path
        NAME, NAME.html or NAME.zarr. Only an earlier report is replaced.

    Returns
    -------
    str
        The page's path.
    """
    import jinja2

    url = locations.absolute(path).removesuffix(".html")
    check_report_replaceable(url)
    studies = experiments_in(result)
    summaries = [tables.summary_table(result, study, 6 if study == "pairs" else 64) for study in studies]
    groups, details = [], []
    for study in studies:
        groups += [tables.group_table(result, study), tables.comparison_table(result, study, "groups")]
        groups += [tables.comparison_table(result, study, key) for key in sweep_in(result)]
        details += [tables.comparison_table(result, study, "methods"), tables.item_table(result, study)]
    details += [*fit_tables.parameter_tables(result), fit_tables.bandwidth_table(result)]
    problems = tables.problem_table(result)
    write_tables(list(filter(None, [*summaries, *groups, *details, problems])), locations.beside(url, ".tables"))
    template = jinja2.Template((files("rgdask") / "templates" / "report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        signature=result.attrs["signature"],
        name=url.rpartition("/")[2],
        stem=locations.beside(url, "").rpartition("/")[2],
        finding=findings.headline(result).split("\n"),
        summaries=summaries,
        notes=checks.notes(result),
        figures=_write_figures(result, url),
        groups=list(filter(None, groups)),
        problems=problems,
        paragraph=methods_paragraph(result),
        details=list(filter(None, details)),
        config=json.dumps(config_in(result), indent=2, ensure_ascii=False),
        versions=json.loads(result.attrs["versions"]),
    )
    locations.write(locations.beside(url, ".html"), [page.encode(errors="backslashreplace")])
    return locations.beside(url, ".html")


def _write_figures(result: xr.DataTree, url: str) -> list[tuple[Any, str]]:
    """Gives each exhibit, with its SVG as the page holds it."""
    import matplotlib

    from rgdask.report.figures import STYLE, exhibits

    figures, stale = [], _figure_files(url)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # of a group's name; the tables have it
        for exhibit in exhibits(result):
            if result.attrs["synthetic"]:
                exhibit.figure.supxlabel("Synthetic sample corpus", x=0.99, ha="right", fontsize=7, color="0.4")
            drawn = _drawn(exhibit.figure)
            for suffix, content in drawn.items():
                locations.write(file := f"{locations.beside(url, '.figures')}/{exhibit.name}.{suffix}", [content])
                stale.discard(file)
            figures.append((exhibit, base64.b64encode(drawn["svg"]).decode()))
    for file in stale:
        locations.remove(file)
    return figures


def _drawn(figure: Any) -> dict[str, bytes]:
    drawn = {}
    for suffix, metadata in _FORMATS.items():
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is half the cost, and once is enough
        drawn[suffix] = content.getvalue()
    return drawn
