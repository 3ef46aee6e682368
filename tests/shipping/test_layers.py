import ast
import importlib
import importlib.util
import inspect
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import clades as cl

ROOT = Path(cl.__file__).parent
PUBLIC = ("datasets", "get", "io", "kernels", "pl", "pp", "tl")
ARRAY_PACKAGES = sorted(
    path.parent.name for path in ROOT.glob("_*/__init__.py") if path.parent.name not in ("_cli", "_store")
)
NEEDS_TORCH = ("torch", "torchdiffeq", "captum")


@cache
def imports(package):
    """What the files of a package import, to two levels, as in ``numpy`` or ``clades._store``."""
    found = set()
    for path in (ROOT / package).rglob("*.py"):
        parent = ".".join(path.relative_to(ROOT.parent).parent.parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), parent)
                found |= {f"{module}.{alias.name}" for alias in node.names}
    return {".".join(name.split(".")[: 2 if name.startswith("clades.") else 1]) for name in found}


def loaded_by(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


@pytest.mark.parametrize("package", ARRAY_PACKAGES)
def test_array_packages_know_nothing_of_anndata_or_plots(package):
    above = {f"clades.{name}" for name in (*PUBLIC, "_store", "_cli")}
    assert "numpy" in imports(package)
    assert not imports(package) & {"anndata", "mudata", "scanpy", "cellrank", "matplotlib", *above}


def test_imports_point_one_way():
    assert not imports("_store") & {f"clades.{name}" for name in (*PUBLIC, "_cli")}
    for package in PUBLIC:
        assert "clades._cli" not in imports(package)
        assert package == "pl" or not imports(package) & {"clades.pl", "matplotlib"}


def test_no_two_packages_import_each_other():
    packages = (*PUBLIC, *ARRAY_PACKAGES, "_store", "_cli")
    graph = {one: {other for other in packages if f"clades.{other}" in imports(one)} - {one} for one in packages}
    assert set(TopologicalSorter(graph).static_order()) == set(packages)


def test_importing_and_asking_for_help_load_nothing_heavy():
    loaded = loaded_by("import clades as cl, clades._cli; cl.pp, cl.tl, cl.get, cl.pl; clades._cli.parser()")
    assert not loaded & {"torch", "cellrank", "scanpy", "anndata", "numba", "matplotlib", "pandas"}


def test_tables_and_the_standard_analysis_need_no_torch():
    steps = "cl.tl.fit_rates, cl.tl.bootstrap, cl.tl.compare_rates, cl.tl.simulate"
    tables = "[getattr(cl.get, name) for name in dir(cl.get)]"
    assert not loaded_by(f"import clades as cl, clades._cli.commands; {steps}; {tables}") & {"torch", "cellrank"}


@pytest.mark.parametrize(
    ("package", "name"), [(package, name) for package in PUBLIC for name in dir(getattr(cl, package))]
)
def test_every_name_in_the_stubs_resolves_and_is_documented(package, name):
    try:
        public = getattr(importlib.import_module(f"clades.{package}"), name)
    except ModuleNotFoundError as error:
        if error.name not in NEEDS_TORCH:
            raise
        pytest.skip(f"{error.name} is not installed")
    assert public.__name__ == name
    assert inspect.getdoc(public)


def test_the_package_declares_its_types():
    assert (ROOT / "py.typed").is_file()
