"""Imports point one way: interfaces -> api -> core -> actors -> plugin contracts."""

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
INTERFACES = {"__main__", "aio", "bridge", "cli", "icd", "sync", "testing"}
BASICS = {"cache", "constants", "errors", "images", "log", "profiles", "queries", "signature"}

# What each part may import of ours, beside itself.
ALLOWED = {
    "basic": set(),
    "qpu": {"basic"},
    "plugins": {"basic", "qpu"},
    "compiler": {"basic", "qpu", "plugins"},
    "videocore": {"basic", "qpu", "plugins", "compiler"},
    "remote": {"basic", "qpu", "plugins", "videocore"},
    "backend": {"basic", "qpu", "plugins", "compiler", "videocore", "remote"},
    "actors": {"basic", "plugins"},
    "checking": {"basic", "plugins"},
    "core": {"basic", "plugins", "actors", "checking"},
    "api": {"basic", "plugins", "actors", "core"},
    "interface": {
        "basic",
        "qpu",
        "plugins",
        "compiler",
        "videocore",
        "remote",
        "actors",
        "checking",
        "core",
        "api",
        "package",
    },
    "package": {"basic", "plugins", "actors", "api", "interface"},
}


def part_of(module):
    package, top, *_ = f"{module}.".split(".")
    if package in BACKENDS:
        return "backend"
    if not top:
        return "package"
    return "interface" if top in INTERFACES else "basic" if top in BASICS else top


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
    spared = ("vc4rt_fake_thermal", "vc4rt_remote.transport")  # for its clock, and to be cancelled
    users = {part_of(m) for m, imported in edges if imported == "trio" and m not in spared}
    assert users == {"actors", "core", "api", "interface"}


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports(module, eager=True)) - {module} for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) >= set(MODULES)


def test_not_even_annotations_make_a_circle_in_the_runtime():
    """But for those of `buffer.context` and the like: a child's handle must name its parent's."""
    parents = {f"vc4rt.api.{name}" for name in ("context", "platform", "program", "queue")}
    runtime = [m for m in MODULES if part_of(m) in ("basic", "plugins", "actors", "core", "api")]
    graph = {m: set(imports(m)) - (parents - set(imports(m, eager=True))) for m in runtime}
    order = TopologicalSorter({m: found - {"vc4rt"} for m, found in graph.items()}).static_order()
    assert set(order) >= set(runtime)


def test_the_plugin_contracts_load_without_the_qpu_package():
    plugins = [module for module in MODULES if part_of(module) == "plugins"]
    loaded = {name for module in plugins for name in imports(module, eager=True)}
    assert [name for name in loaded if name.startswith("vc4rt.qpu")] == []


def test_the_top_level_holds_only_what_has_no_layer_of_its_own():
    names = {path.stem for path in ROOT.glob("vc4rt/*.py")}
    assert names == {"__init__", "__main__", "aio", *BASICS} and len(names) <= 12
