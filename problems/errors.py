"""Mistakes in a call or an input file. The command line prints them without a traceback."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from pydantic import ValidationError

MOST_NAMES_LISTED = 25


class InputError(ValueError):
    """Names the cause and the fix."""


class MissingExtraError(InputError):
    """An optional library is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtraError(
            f"{module} is not installed; run: pip install 'stiffbench[{extra}]'"
        ) from None


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    names = list(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
    message = f"unknown {kind} '{name}'."
    if nearest:
        message += f" Did you mean '{by_lower_case[nearest[0]]}'?"
    if 0 < len(names) <= MOST_NAMES_LISTED:
        message += f" Valid: {', '.join(names)}."
    return InputError(message)


def require_known(kind: str, names: Iterable[str], valid: Iterable[str]) -> None:
    known = dict.fromkeys(valid)
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any mistake found inside the block with where it is."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{place}: {_first_fault(error)}") from None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    path = [f"entry {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    if fault["type"] == "missing":
        return ": ".join([*path[:-1], f"'{path[-1]}' is missing; add it."])
    if fault["type"] == "value_error":
        return ": ".join([*path, str(fault["ctx"]["error"])])
    return ": ".join([*path, f"{fault['msg'].lower()}, not {fault['input']!r:.60}."])
