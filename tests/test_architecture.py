import ast
import subprocess
import sys

import pytest
from samples import ROOT

from methods.registry import all_methods
from problems.problem import catalog_names


def nodes(package):
    for path in (ROOT / package).rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("problems", ("methods", "harness")),
        ("methods", ("harness", "problems.problem", "problems.solvers.reference")),
    ],
)
def test_imports_point_one_way(package, forbidden):
    imported = {node.module for node in nodes(package) if isinstance(node, ast.ImportFrom)}
    imported |= {
        a.name for node in nodes(package) if isinstance(node, ast.Import) for a in node.names
    }
    assert "numpy" in imported
    assert not [name for name in imported for f in forbidden if f"{name}.".startswith(f"{f}.")]


def test_no_code_names_a_problem_and_the_harness_names_no_method():
    def strings(package):
        return {node.value for node in nodes(package) if isinstance(node, ast.Constant)}

    for package in ("problems", "methods", "harness"):
        assert not strings(package) & set(catalog_names())
    assert strings("methods") >= set(all_methods())
    assert not strings("harness") & set(all_methods())


def test_help_imports_no_numerical_library():
    call = [sys.executable, "-X", "importtime", "-m", "harness", "--help"]
    done = subprocess.run(call, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "leaderboard" in done.stdout
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "sympy", "pandas"}
