"""Reads the values of --set, --param and --times."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from problems.errors import InputError

MAX_COMBINATIONS = 10_000

Value = TypeVar("Value")


def assignments(option: str, texts: Iterable[str]) -> dict[str, list[str]]:
    """`KEY=V,V`, repeated. A key given twice has the values of both."""
    found: dict[str, list[str]] = {}
    for text in texts:
        key, _, listed = text.partition("=")
        values = [value.strip() for value in listed.split(",")]
        if not key.strip() or not all(values):
            raise InputError(f"{option} '{text}': write NAME=VALUE, or NAME=VALUE,VALUE.")
        found.setdefault(key.strip(), []).extend(values)
    return found


def numbers(option: str, texts: Iterable[str]) -> list[float]:
    values = []
    for text in texts:
        try:
            values.append(float(text))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise InputError(f"{option}: '{text}' is not a finite number; write one as in 2.5e-3.")
    return values


def listed_times(text: str) -> list[float]:
    return numbers("--times", text.strip(", ").split(","))


def parameter_lists(texts: Iterable[str]) -> dict[str, list[float]]:
    lists = assignments("--param", texts)
    return {name: numbers(f"--param {name}", values) for name, values in lists.items()}


def single_conditions(texts: Iterable[str]) -> dict[str, float]:
    lists = parameter_lists(texts)
    for name, values in lists.items():
        if len(values) > 1:
            raise InputError(f"--param {name}: this command takes one value; only run takes lists.")
    return {name: values[0] for name, values in lists.items()}


def crossed(lists: Mapping[str, Sequence[Value]]) -> list[dict[str, Value]]:
    distinct = [dict.fromkeys(values) for values in lists.values()]
    if math.prod(map(len, distinct)) > MAX_COMBINATIONS:
        raise InputError(f"the lists cross to over {MAX_COMBINATIONS:,} rows; shorten them.")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*distinct)]
