"""Imports point one way: faces -> public objects -> actors -> plugin contracts."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(home).with_suffix("").parts).removesuffix(".__init__"): path
    for home in (ROOT, *ROOT.glob("plugins/*"))
    for package in home.glob("vc4rt*/")
    for path in package.rglob("*.py")
}
BACKENDS = {name for name in MODULES if name.startswith("vc4rt_") and "." not in name}
FACES = {"__main__", "aio", "bridge", "cli", "icd", "mirror", "sync", "testing"}
BASICS = {"cache", "constants", "errors", "log", "profiles", "signature"}

# What each part may import of ours, beside itself. Any other top-level module is an "object".
ALLOWED = {
    "basic": set(),
    "qpu": {"basic"},
    "plugins": {"basic", "qpu"},
    "compiler": {"basic", "qpu", "plugins"},
    "videocore": {"basic", "qpu", "plugins", "compiler"},
    "backend": {"basic", "qpu", "plugins", "compiler", "videocore"},
    "actors": {"basic", "plugins"},
    "object": {"basic", "qpu", "plugins", "actors"},
    "face": {"basic", "qpu", "plugins", "compiler", "videocore", "actors", "object", "package"},
    "package": {"basic", "qpu", "plugins", "actors", "object", "face"},
}


def part_of(module):
    package, top, *_ = f"{module}.".split(".")
    if package in BACKENDS:
        return "backend"
    if not top:
        return "package"
    return (
        "face"
        if top in FACES
        else "basic"
        if top in BASICS
        else top
        if top in ALLOWED
        else "object"
    )


def imports(module, *, eager=False):
    """With ``eager``, only those that run as the module loads."""
    tree = ast.parse(MODULES[module].read_text(encoding="utf-8"))
    for node in tree.body if eager else ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


@pytest.fixture(scope="module")
def edges():
    return sorted({(module, imported) for module in MODULES for imported in imports(module)})


def test_each_part_imports_only_what_lies_below_it(edges):
    upward = [
        (module, imported)
        for module, imported in edges
        if imported in MODULES
        and imported != "vc4rt.errors"
        and part_of(imported) not in {part_of(module), *ALLOWED[part_of(module)]}
    ]
    assert upward == [] and len(edges) > 500


def test_nothing_imports_a_backend_but_itself(edges):
    packages = {(module.split(".")[0], imported.split(".")[0]) for module, imported in edges}
    assert {pair for pair in packages if pair[1] in BACKENDS} <= {(b, b) for b in BACKENDS}


def test_only_the_actors_and_what_lies_above_them_know_trio(edges):
    users = {
        part_of(m) for m, imported in edges if imported == "trio" and m != "vc4rt_fake_thermal"
    }
    assert users == {"actors", "object", "face"}


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports(module, eager=True)) - {module} for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) >= set(MODULES)
