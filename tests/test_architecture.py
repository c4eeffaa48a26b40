import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import rgdask

PACKAGE = Path(rgdask.__file__).parent
LAYERS = [
    *("__init__", "__main__", "run", "cli", "api", "study", "report", "results", "config", "pipeline", "corpus"),
    *("runtime", "storage", "mutual", "measures", "methods", "filters", "neighborhoods", "information", "signals"),
    *("settings", "storable", "sums", "costs", "numerics", "errors"),
]


def layers_imported(source, package):
    """By any form of import. A public name of the package counts as its top layer."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            modules += [f"{module}.{alias.name}" for alias in node.names if alias.name != "__version__"]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            texts = [part.value for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)]
            modules += [resolve_name(text, package) for text in texts[:1]]
    parts = [[*module.split("."), ""] for module in modules]
    return {own[1] if own[1] in LAYERS else LAYERS[0] for own in parts if own[0] == "rgdask"}


@pytest.mark.parametrize(
    "source",
    [
        "import rgdask.study.run",
        "import numpy, rgdask.study as s",
        "from rgdask import study",
        "from rgdask.study.run import run",
        "from .. import study",
        "from ..study.run import run",
        "def f():\n    from rgdask.study import run",
        "importlib.import_module('rgdask.study.run')",
        "import_module('..study', __package__)",
        "__import__(f'rgdask.study.{name}')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert layers_imported(source, "rgdask.methods") == {"study"}
    assert layers_imported("import rgdask\nfrom rgdask import ICA", "rgdask.methods") == {"__init__"}


def test_imports_point_down():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        imported = layers_imported(path.read_text(), ".".join(["rgdask", *parts[:-1]]))
        upward += [(parts, layer) for layer in imported if LAYERS.index(layer) < LAYERS.index(parts[0])]
    assert upward == []


def test_nothing_asks_which_kind_or_filter_it_holds():
    words, asking = {"images", "sounds", "vectors", "annulus", "gammatone"}, []
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            compared = ast.walk(node) if isinstance(node, ast.Compare) else ()
            asking += [
                (path.name, own.lineno) for own in compared if isinstance(own, ast.Constant) and own.value in words
            ]
    assert asking == []


@pytest.mark.parametrize("name", rgdask.__all__)
def test_public_names_are_documented_and_known_to_editors(name):
    assert f" import {name} as {name}\n" in (PACKAGE / "__init__.py").read_text()
    public = getattr(rgdask, name)
    function = vars(public).get("__init__") if isinstance(public, type) else public
    code = getattr(function, "__code__", None)
    if code and code.co_filename.startswith(str(PACKAGE)):
        for parameter in set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - {"self"}:
            assert parameter in public.__doc__.partition("Parameters")[2]
    assert public.__doc__


def test_help_and_init_load_no_numerical_library():
    code = "import sys, rgdask.cli; rgdask.cli.main(['init', 'images']); assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_studys_workers_do_without_xarray_and_pandas():
    stages = ", ".join(
        f"rgdask.study.{name}" for name in ("survey", "shared_estimates", "own_fits", "item_rows", "example")
    )
    code = f"import sys, {stages}; assert not {{'xarray', 'pandas'}} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
