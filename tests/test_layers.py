"""Imports run one way, down the layers of docs/architecture.md."""

import ast

from tests.pages import ROOT

PACKAGE = ROOT / "gpuboost"
LAYERS = [
    {"__main__", "demo"},
    {"cli", "dask"},
    {"__init__"},
    {"plot"},
    {"estimators"},
    {"explain", "export"},
    {"training"},
    {"model"},
    {"metrics"},
    {"objectives"},
    {"data"},
    {"sums", "hashing", "optional"},
    {"backend"},
    {"kernels"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
DEVICE_CODE = ("cupy.", "cupyx.", "numba.", "gpuboost.kernels.cpu.", "gpuboost.kernels.cuda.")


def imports():
    """Each file, its part of the package, and a name that it imports, even inside a function."""
    for path in sorted(PACKAGE.rglob("*.py")):
        file = path.relative_to(PACKAGE)
        part = file.parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from ((file, part, f"{node.module}.{alias.name}") for alias in node.names)


def part_of(name):
    part = f"{name}.".split(".")[1]
    return part if part in DEPTH else "__init__"


def test_a_layer_imports_only_from_those_below_it():
    upward = [
        f"{file}: {name}"
        for file, part, name in imports()
        if name.split(".")[0] == "gpuboost"
        and part_of(name) != part
        and DEPTH[part_of(name)] <= DEPTH[part]
    ]
    assert upward == []


def test_nothing_above_the_backend_imports_a_devices_code():
    found = [
        f"{file}: {name}"
        for file, part, name in imports()
        if DEPTH[part] < DEPTH["backend"] and f"{name}.".startswith(DEVICE_CODE)
    ]
    assert found == []
