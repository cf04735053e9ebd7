"""Identifies the code that a method's results depend on. Tidying it changes no hash."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from harness.tracks.registry import TRACKS
from methods.contract import Method
from methods.plugins import Plugin, data_files_of
from methods.registry import is_built_in, plugin_methods
from methods.sources import imported_sources

ROOT = Path(__file__).parents[2]
PACKAGES = ("harness", "methods", "problems")
#: These decide no score.
LEFT_OUT = (
    *("harness.outputs", "harness.processes", "harness.runs.environment"),
    *("harness.store", "harness.text"),
)


def code_hash(kind: type[Method], plugins: Sequence[Plugin] = ()) -> str:
    """Of its file and its data files, its track, the run, and all that those import."""
    texts = [text for p in plugins_of(kind, plugins) for text in (p.text, *p.helpers.values())]
    scoring = [Path(__file__).with_name("run.py"), Path(inspect.getfile(type(TRACKS[kind.track])))]
    texts = [*(texts or _package_texts(kind)), *map(_read, scoring)]
    ours = imported_sources(ROOT / "any.py", texts, ROOT, _decides_scores).values()
    data = [hashlib.sha256(content).hexdigest() for content in data_files_of(kind).values()]
    return _digest([*sorted(set(map(_bare_code, [*texts, *ours]))), *data])


def plugins_of(kind: type[Method], plugins: Sequence[Plugin]) -> list[Plugin]:
    return [plugin for plugin in plugins if kind in plugin_methods(plugin)]


@cache
def release_hash() -> str:
    """Of all that a worker on another machine runs."""
    paths = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return _digest(_bare_code(_read(path)) for path in paths)


def _decides_scores(module: str) -> bool:
    is_left_out = any(f"{module}.".startswith(f"{name}.") for name in LEFT_OUT)
    is_exchange = module.endswith(".exchange")  # it serves only models that are made elsewhere
    return module.partition(".")[0] in PACKAGES and not (is_left_out or is_exchange)


def _package_texts(kind: type[Method]) -> list[str]:
    path, name = Path(inspect.getfile(kind)), kind.__module__
    if is_built_in(kind):
        return [_read(path)]
    root = path.parents[name.count(".") + hasattr(sys.modules[name], "__path__")]
    # Among installed libraries only its own package counts; their versions are recorded apart.
    is_shared, package = root == Path(sysconfig.get_path("purelib")), name.partition(".")[0]

    def is_of_method(module: str) -> bool:
        return not is_shared or module.partition(".")[0] == package

    return [_read(path), *imported_sources(path, [_read(path)], root, is_of_method).values()]


@cache
def _bare_code(text: str) -> str:
    """Without comments, docstrings and layout."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # running it gives the message
        return text
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    return ast.unparse(tree)


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
