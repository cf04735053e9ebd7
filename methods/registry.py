"""Finds the methods: the built-in ones, those of installed packages, and those of plug-in files."""

import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import methods
from methods.contract import Method
from methods.plugins import Plugin, data_paths_of, explained
from problems.errors import InputError, located, require_known, unknown_name
from problems.schema.definition import TRACKS

ENTRY_POINTS = "stiffbench.methods"

Kinds = dict[str, type[Method]]


def all_methods(plugins: Sequence[Plugin] = ()) -> Kinds:
    found = dict(_installed())
    for plugin in plugins:
        with located(plugin.given):
            _add(found, plugin_methods(plugin))
    return dict(sorted(found.items()))


def find_method(name: str, plugins: Sequence[Plugin] = ()) -> type[Method]:
    kinds = {known.lower(): kind for known, kind in all_methods(plugins).items()}
    if name.lower() not in kinds:
        error = unknown_name("method", name, kinds)
        raise InputError(f"{error} For a method of your own, add --plugin FILE.")
    return kinds[name.lower()]


def data_paths(plugins: Sequence[Plugin]) -> list[Path]:
    """The files that any method reads."""
    return [path for kind in all_methods(plugins).values() for path in data_paths_of(kind).values()]


def is_built_in(kind: type[Method]) -> bool:
    return kind.__module__.startswith("methods.")


def plugin_methods(plugin: Plugin) -> list[type[Method]]:
    kinds = _methods_in(plugin.load())
    if not (added := [kind for kind in kinds if kind not in _installed().values()]):
        raise InputError('it defines no method; subclass Method or Pinn, and set name = "...".')
    return added


@cache
def _installed() -> Kinds:
    found: Kinds = {}
    for module in pkgutil.iter_modules(methods.__path__, "methods."):
        _add(found, _methods_in(importlib.import_module(module.name)))
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        with located(f"entry point {entry.name} ({entry.value})"):
            with explained():
                loaded = entry.load()
            _add(found, _methods_in(loaded))
    return found


def _methods_in(source: object) -> list[type[Method]]:
    """A module, or a method itself."""
    values = [source] if isinstance(source, type) else vars(source).values()
    return [
        v for v in values if isinstance(v, type) and issubclass(v, Method) and "name" in vars(v)
    ]


def _add(found: Kinds, kinds: Iterable[type[Method]]) -> None:
    for kind in kinds:
        if any(
            name.lower() == kind.name.lower() and other is not kind for name, other in found.items()
        ):
            raise InputError(f"another method is named '{kind.name}'; give this one another name.")
        with located(kind.name):
            require_known("track", [getattr(kind, "track", "")], TRACKS)
            for missing in kind.__abstractmethods__:
                raise InputError(f"it has no {missing}(); add it.")
        found[kind.name] = kind
