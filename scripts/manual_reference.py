"""The parts of the manual that come from the code. A page asks for one by `<!-- KIND NAME -->`."""

import inspect
import pkgutil
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_group

from harness.cli import app
from harness.runs.tuning.space import described
from harness.store.record import label
from methods.contract import Method
from methods.registry import all_methods, is_built_in
from problems.schema.definition import offered_tracks
from problems.schema.values import Table

ROOT = Path(__file__).parents[1]
MARKER = re.compile(r"^<!-- (\w+) ?(.*) -->$", re.MULTILINE)
COMMENTED = re.compile(r"((?:^    #: .*\n)+)    (\w+):", re.MULTILINE)
#: Settings that mean the same in every method that has no comment of its own on them.
USUAL = {
    "hidden": "The hidden layers.",
    "steps": "The steps of the optimiser.",
    "batch": "The points or examples in each step.",
    "learning_rate": "The optimiser's learning rate.",
}
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


class UndescribedError(Exception):
    """A command, option, setting or key that the manual could only name."""


def expanded(page: str) -> str:
    return MARKER.sub(lambda marker: PARTS[marker[1]](marker[2]), page)


def commands(_: str) -> str:
    parts = []
    for name, command in get_group(app).commands.items():
        rows = [_option(name, parameter) for parameter in command.params]
        about = re.sub(r"--[\w-]+", r"`\g<0>`", _required(command.help, name))
        parts += [f"### {name}", about, _table(["option", "meaning"], rows)]
    return "\n\n".join(parts)


def _option(command: str, parameter: Any) -> list[str]:
    if parameter.param_type_name == "argument":
        usage = parameter.metavar or parameter.name.upper()
    else:
        usage = f"{' / '.join(parameter.opts + parameter.secondary_opts)} {parameter.metavar or ''}"
    meaning = _required(parameter.help, f"{command} {usage}")
    if parameter.required:
        meaning += " Required."
    elif isinstance(parameter.show_default, str):
        meaning += f" Default: {parameter.show_default}."
    elif parameter.default is not False:  # a flag is off until it is given
        meaning += _default(parameter.default)
    return [f"`{usage.strip().replace('|', ' / ')}`", meaning]


def methods(track: str) -> str:
    parts = []
    for name, kind in all_methods().items():
        if kind.track == track and is_built_in(kind):
            about = inspect.cleandoc(_required(kind.__doc__, name))
            parts += [f"### {name}", "*A baseline.* " * kind.is_baseline + about, *_settings(kind)]
    return "\n\n".join(parts)


def _settings(kind: type[Method]) -> Iterator[str]:
    """A method that extends another shows only what it adds or changes."""
    rows, parent = _fields(kind, USUAL), kind.__mro__[1]
    if issubclass(parent, Method) and parent in all_methods().values():
        rows = [row for row in rows if row not in _fields(parent, USUAL)]
        further = ", and these" * bool(rows)
        yield f"It has the settings of [`{parent.name}`](#{parent.name}){further}."
    if rows:
        yield _table(["setting", "meaning"], rows)
    if paper := kind.profiles.get("paper"):
        yield f"`--profile paper` sets `{label(paper)}`."
    if kind.search_space:
        yield f"`tune` searches `{described(kind)}`."


def tables(base: type[Table] = Table) -> dict[str, type[Table]]:
    """Every table of the schema, by the name of its class."""
    found = {}
    for table in base.__subclasses__():
        if table.__module__.startswith("problems.schema."):
            found |= {table.__name__: table} | tables(table)
    return found


def keys(name: str) -> str:
    return _table(["key", "meaning"], _fields(tables()[name], {}))


def _fields(model: type[BaseModel], usual: dict[str, str]) -> list[list[str]]:
    comments, rows = usual | _comments(model), []
    for name, field in model.model_fields.items():
        meaning = _required(comments.get(name), f"{model.__name__}.{name}")
        if allowed := ", ".join(dict.fromkeys(_allowed(field))):
            meaning += f" Allowed: {allowed}."
        if field.is_required() and "by default" not in meaning.lower():  # a reader may supply one
            meaning += " Required."
        rows.append([f"`{name}`", meaning + _default(field.default)])
    return rows


@cache
def _comments(model: type) -> dict[str, str]:
    """The `#:` comment on each field. One that has none takes that of a base class."""
    ours = [base for base in model.__mro__ if base.__module__.startswith(("methods", "problems"))]
    found = COMMENTED.findall("".join(map(inspect.getsource, reversed(ours))))
    return {name: " ".join(lines.replace("#:", "").split()) for lines, name in found}


def _allowed(part: Any) -> Iterator[str]:
    """The choices and the bounds anywhere in a field's type."""
    if get_origin(part) is Literal:
        yield " or ".join(f"`{choice}`" for choice in get_args(part))
    for name, words in BOUNDS.items():
        if isinstance(bound := getattr(part, name, None), int | float):
            yield f"{words} {bound:,}"
    for inner in (
        [part.annotation, *part.metadata] if isinstance(part, FieldInfo) else get_args(part)
    ):
        yield from _allowed(inner)


def members(names: str) -> str:
    """As in `methods.contract.Method build fit`: those of a class or a module that are public."""
    path, *wanted = names.split()
    owner, rows = pkgutil.resolve_name(path), []
    comments = _comments(owner) if isinstance(owner, type) else {}
    for name in wanted:
        member = getattr(owner, name, None)
        is_call = inspect.isfunction(member)
        has_docstring = is_call or isinstance(member, property | cached_property)
        meaning = _required(member.__doc__ if has_docstring else comments.get(name), name)
        rows.append([f"`{name}{_signature(member) if is_call else ''}`", " ".join(meaning.split())])
    return _table([f"`{path.rpartition('.')[2]}`", "meaning"], rows)


def _signature(call: Any) -> str:
    parameters = inspect.signature(call).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub(r"\w+Path\((.*?)\)", r"\1", str(inspect.Signature(bare)))


def catalog(_: str) -> str:
    rows = []
    for path in sorted((ROOT / "problems" / "catalog").glob("*.toml")):
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        tracks = ", ".join(table.get("tracks") or offered_tracks(table))
        link = f"[`{path.stem}`](../problems/catalog/{path.name})"
        rows.append([link, tracks, _required(table.get("description"), path.name)])
    return _table(["problem", "tracks", "what it is"], rows)


def _default(value: Any) -> str:
    if not isinstance(value, int | float | str | Path) or value == "":
        return ""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return f" Default: `{text.lower() if isinstance(value, bool) else text}`."


def _required(description: str | None, name: str) -> str:
    if not description:
        raise UndescribedError(f"{name} has no description; add a help text or a `#:` comment.")
    return description


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


PARTS: dict[str, Callable[[str], str]] = {
    part.__name__: part for part in (commands, methods, keys, members, catalog)
}
