"""Finds the methods, so that adding one takes no edit outside its own file."""

import importlib
import pkgutil
from functools import cache

import methods
from methods.contract import Method
from problems.errors import unknown_name


@cache
def all_methods() -> dict[str, type[Method]]:
    found = {}
    for module in pkgutil.iter_modules(methods.__path__, "methods."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, type) and issubclass(value, Method) and "name" in vars(value):
                found[value.name] = value
    return dict(sorted(found.items()))


def find_method(name: str) -> type[Method]:
    if name.lower() not in all_methods():
        raise unknown_name("method", name, all_methods())
    return all_methods()[name.lower()]
