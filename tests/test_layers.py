"""Imports point one way, and importing the package stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import tdaug

PACKAGE = Path(tdaug.__file__).parent
LAYERS = [
    {"presets", "adapters", "config", "viz", "store"},
    {"datasets"},
    {"transforms"},
    {"pipeline"},
    {"engines.cpu", "engines.torch"},
    {"annotations"},
    {"fuse", "filtering"},
    {"containers"},
    {"ops"},
]


def part_of(module):
    words = module.split(".")[1:]
    return ".".join(words[:2] if words[:1] == ["engines"] else words[:1])


def depth(part):
    return next((i for i, layer in enumerate(LAYERS) if part in layer), len(LAYERS))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tdaug"):
            yield from (f"{node.module}.{name.name}" for name in node.names)


def test_imports_point_down():
    upward = set()
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = part_of(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
        for other in set(map(part_of, imports(path))) - {own}:
            if depth(other) < depth(own) or depth(other) == depth(own) < len(LAYERS):
                upward.add((path.name, other))
    assert not upward


def test_heavy_libraries_wait_until_they_are_needed():
    code = "import sys, tdaug; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tdaug.pipeline" in loaded and not {"numba", "cv2", "pycocotools", "ray"} & {*loaded}
