import ast
import subprocess
import sys
from pathlib import Path

import rgdask

PACKAGE = Path(rgdask.__file__).parent
LAYERS = [
    "cli",
    "study",
    "report",
    "estimators",
    "corpus",
    "cluster",
    "storage",
    "config",
    "transforms",
    "signals",
    "information",
    "numerics",
    "errors",
]


def test_imports_point_down():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if layer in LAYERS else ():
            module = getattr(node, "module", None) or ""
            if module.startswith("rgdask.") and LAYERS.index(module.split(".")[1]) < LAYERS.index(layer):
                upward.append((path.name, module))
    assert upward == []


def test_help_and_init_load_no_numerical_library():
    code = "import sys, rgdask.cli; rgdask.cli.main(['init', 'images']); assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
