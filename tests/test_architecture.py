import ast
import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from itertools import accumulate

import pytest
from samples import ROOT

from harness.tracks.registry import TRACKS
from methods.registry import all_methods
from problems.problem import catalog_names
from problems.schema import definition

#: Each imports only from itself and from those before it.
ORDER = [
    *(
        f"problems.{name}"
        for name in ("errors", "cache", "compiler", "formulas", "schema", "kinetics")
    ),
    *(f"problems.{name}" for name in ("cubics", "major")),
    *(f"problems.{name}" for name in ("readers", "solvers", "answer", "box", "flows")),
    *(f"problems.{name}" for name in ("tasks", "exports", "qssa")),
    *(f"problems.{name}" for name in ("problem", "data", "inspection")),
    *("methods", "harness", "stiffbench"),
]
#: What leads to the reference, to withheld values or to the test conditions.
KEPT_FROM_METHODS = [
    *("problems.answer", "problems.data", "problems.problem"),
    *("problems.qssa.choice", "problems.qssa.floor", "problems.solvers.reference"),
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("problems", "methods", "harness", "stiffbench")
    for path in (ROOT / package).rglob("*.py")
}


def nodes(package):
    for path in (ROOT / package).rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imports_in(text):
    """Our modules, however they are imported, in functions and for type checks too."""
    found = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "write the import out in full"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in FILES else node.module for name in names}
    return found & FILES.keys()


IMPORTS = {name: imports_in(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def is_in(module, part):
    return f"{module}.".startswith(f"{part}.")


@pytest.mark.parametrize(
    "line",
    [
        "from problems.solvers import reference",
        "from problems.solvers.reference import checked_solution",
        "def f():\n    import problems.solvers.reference as r",
    ],
)
def test_the_guard_sees_every_form_of_import(line):
    assert imports_in(line) == {"problems.solvers.reference"}


def test_imports_follow_the_order_of_the_folders():
    def level(module):
        return next(index for index, part in enumerate(ORDER) if is_in(module, part))

    pairs = [(name, other) for name, own in IMPORTS.items() for other in own]
    assert [pair for pair in pairs if level(pair[1]) > level(pair[0])] == []


def circle_in(imports):
    """Among the files and folders that stand side by side in any folder."""
    neighbours = defaultdict(set)
    for name, imported in imports.items():
        for other in imported:
            pairs = zip(
                *(accumulate(n.split("."), "{}.{}".format) for n in (name, other)), strict=False
            )
            for one, another in [pair for pair in pairs if pair[0] != pair[1]][:1]:
                neighbours[one].add(another)
    try:
        graphlib.TopologicalSorter(neighbours).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_files_or_folders_import_each_other():
    assert circle_in(IMPORTS) is None
    assert circle_in({"a.b.x": {"a.c.x"}, "a.c.y": {"a.b.y"}}) == ["a.b", "a.c", "a.b"]


def test_no_method_reaches_what_it_is_scored_against():
    reached = {name for name in FILES if is_in(name, "methods")}
    for _ in FILES:
        reached |= {other for name in reached for other in IMPORTS[name]}
    assert "problems.tasks" in reached
    assert [name for name in reached for part in KEPT_FROM_METHODS if is_in(name, part)] == []


def test_only_the_tracks_ask_which_track_it_is():
    assert tuple(TRACKS) == definition.TRACKS
    for name, path in FILES.items():
        if is_in(name, "harness") and not is_in(name, "harness.tracks"):
            text = path.read_text(encoding="utf-8")
            words = {getattr(node, "value", None) for node in ast.walk(ast.parse(text))}
            words |= set(re.findall(r"\w+Task", text))
            names = {*TRACKS, *(f"{track.title()}Task" for track in TRACKS)}
            assert not words & names - {"step"}, name  # training has steps too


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


def test_reading_results_needs_no_torch():
    code = "import sys, harness.commands.ranking; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
