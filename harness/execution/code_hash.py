"""Identifies the code that a method's results depend on."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from methods.contract import Method
from methods.plugins import Plugin
from methods.registry import plugin_methods
from methods.sources import imported_sources

ROOT = Path(__file__).parents[2]
#: The files of the harness that decide a score.
SCORING = ("case", "metrics", "monitor", "predictions", "run", "speed")


def code_hash(kind: type[Method], plugins: Sequence[Plugin] = ()) -> str:
    """Of its file, what that imports of its own package and of ours, and the scoring."""
    texts = [text for plugin in plugins_of(kind, plugins) for text in _plugin_texts(plugin)]
    for text in list(texts) or _package_texts(kind):
        texts += [text, *_of_methods(text)]
    return _digest([*sorted(set(texts)), _shared()])


def plugins_of(kind: type[Method], plugins: Sequence[Plugin]) -> list[Plugin]:
    return [plugin for plugin in plugins if kind in plugin_methods(plugin)]


@cache
def release_hash() -> str:
    """Of all that a worker on another machine runs."""
    return _digest([_shared(), *map(_read, sorted((ROOT / "methods").rglob("*.py")))])


def _plugin_texts(plugin: Plugin) -> list[str]:
    return [plugin.text, *plugin.helpers.values()]


def _package_texts(kind: type[Method]) -> list[str]:
    path, name = Path(inspect.getfile(kind)), kind.__module__
    root = path.parents[name.count(".") + hasattr(sys.modules[name], "__path__")]
    # Among installed libraries only its own package counts; their versions are recorded apart.
    is_shared = root == ROOT or root == Path(sysconfig.get_path("purelib"))
    within = name.partition(".")[0] if is_shared else None
    return [_read(path), *imported_sources(path, _read(path), root, within).values()]


def _of_methods(text: str) -> Iterable[str]:
    return imported_sources(ROOT / "any.py", text, ROOT, within="methods").values()


@cache
def _shared() -> str:
    scoring = [ROOT / "harness" / f"{name}.py" for name in SCORING]
    return _digest(map(_read, [*sorted((ROOT / "problems").rglob("*.py")), *scoring]))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
