"""The report: one self-contained HTML file beside a result, and its figures as PDF and SVG."""

import base64
import io
import json
from importlib.resources import files
from typing import Any

import xarray as xr

from rgdask.errors import InputError
from rgdask.report import checks, findings, tables
from rgdask.report.labels import studies_in
from rgdask.results.opening import config_in
from rgdask.storage import locations

_GENERATOR = b'<meta name="generator" content="rgdask'
_FIGURES = ["delta_i", "mi_by_lag", "radial", "joint", "kurtosis", "bases"]
_FORMATS = {"pdf": {"Creator": "rgdask", "CreationDate": None}, "svg": {"Creator": "rgdask", "Date": None}}
_FIGURE_FILES = [f"{name}.{suffix}" for name in _FIGURES for suffix in _FORMATS]


def check_report_replaceable(url: str) -> None:
    marks = {f"{locations.beside(url, '.figures')}/{name}": b"rgdask" for name in _FIGURE_FILES}
    for path, mark in {locations.beside(url, ".html"): _GENERATOR, **marks}.items():
        if (content := locations.read(path)) is not None and mark not in content:
            raise InputError(f"{path} was not drawn by rgdask, and is never replaced. Move it")


def report_is_current(url: str, signature: str) -> bool:
    check_report_replaceable(url)
    return signature.encode() in (locations.read(locations.beside(url, ".html")) or b"")


def write_report(result: xr.DataTree, url: str) -> None:
    import jinja2
    import matplotlib

    from rgdask.report.figures import STYLE, exhibits

    folder, figures = locations.beside(url, ".figures"), []
    stale = set(_FIGURE_FILES)
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for exhibit in exhibits(result):
            if result.attrs["synthetic"]:
                exhibit.figure.supxlabel("Synthetic sample corpus", x=0.99, ha="right", fontsize=7, color="0.4")
            drawn = _drawn(exhibit.figure)
            for suffix, content in drawn.items():
                locations.write(f"{folder}/{exhibit.name}.{suffix}", [content])
                stale.discard(f"{exhibit.name}.{suffix}")
            figures.append((exhibit, base64.b64encode(drawn["svg"]).decode()))
    for name in stale:
        locations.remove(f"{folder}/{name}")

    studies = studies_in(result)
    template = jinja2.Template((files("rgdask") / "templates" / "report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        signature=result.attrs["signature"],
        name=url.rpartition("/")[2],
        folder=folder.rpartition("/")[2],
        finding=findings.headline(result).split("\n"),
        summaries=[tables.summary_table(result, study, 6 if study == "pairs" else 64) for study in studies],
        notes=checks.notes(result),
        figures=figures,
        groups=[table for study in studies if (table := tables.group_table(result, study))],
        problems=tables.problem_table(result),
        items=[tables.item_table(result, study) for study in studies],
        config=json.dumps(config_in(result), indent=2, ensure_ascii=False),
        versions=json.loads(result.attrs["versions"]),
    )
    locations.write(locations.beside(url, ".html"), [page.encode(errors="backslashreplace")])


def _drawn(figure: Any) -> dict[str, bytes]:
    drawn = {}
    for suffix, metadata in _FORMATS.items():
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is half the cost, and once is enough
        drawn[suffix] = content.getvalue()
    return drawn
