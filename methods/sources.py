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
    waiting = [(path, text) for text in texts]
    while waiting:
        path, text = waiting.pop()
        for name in _imported_names(text, path.relative_to(root).parts[:-1]):
            if not follows(".".join(name)):
                continue
            for file in (
                root.joinpath(*name).with_suffix(".py"),
                root.joinpath(*name, "__init__.py"),
            ):
                if (key := file.relative_to(root).as_posix()) not in found and file.is_file():
                    found[key] = file.read_text(encoding="utf-8-sig", errors="replace")
                    waiting.append((file, found[key]))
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
