"""Follows a module's imports through the code beside it, without running any."""

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path


def imported_sources(
    path: Path,
    texts: Iterable[str],
    root: Path,
    follows: Callable[[str], bool] = lambda module: True,
) -> dict[str, str]:
    """The modules under `root` that code at `path` needs, as texts by their paths from there."""
    found: dict[str, str] = {}
    seen: set[tuple[str, ...]] = set()
    waiting = [(path.relative_to(root).parts[:-1], text) for text in texts]
    while waiting:
        package, text = waiting.pop()
        names = _imported_names(text, package) - seen
        seen |= names
        for name in filter(lambda name: follows(".".join(name)), names):
            for package_name, file in ((name[:-1], ".py"), (name, "/__init__.py")):
                key = "/".join(name) + file
                if (source := root / key).is_file():
                    found[key] = source.read_text(encoding="utf-8-sig", errors="replace")
                    waiting.append((package_name, found[key]))
    return found


@cache
def _imported_names(text: str, package: tuple[str, ...]) -> set[tuple[str, ...]]:
    """With the packages above each."""
    return {name[:end] for name in _names(text, package) for end in range(1, len(name) + 1)}


def _names(text: str, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return  # running it gives the message
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, *module, alias.name) for alias in node.names)
