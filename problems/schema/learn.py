"""The [learn] table of a problem file. docs/learning.md describes each key."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from problems.errors import InputError, located, require_known
from problems.schema.values import MAX_POINTS, Count, Names, Number, Positive, Table

MAX_EXPERIMENTS = 1_000
DEFAULT_HOLDOUT = 0.2

#: Measurements by column: `t` and some species, with NaN for an empty cell.
Columns = dict[str, list[float]]


class Unknown(Table):
    guess: Positive
    depends_on: Literal["nothing", "time", "state"] = "nothing"
    bounds: tuple[Annotated[Number, Field(ge=0)], float] = (0.0, math.inf)

    @model_validator(mode="after")
    def _guess_is_within_bounds(self) -> Self:
        low, high = self.bounds
        if not (low < high and low <= self.guess <= high):
            raise InputError("write bounds = [low, high], with the guess between the two.")
        return self


class EvenTimes(Table):
    first: Number
    last: Number
    count: Count


def _unknown_from_guess(value: Any) -> Any:
    return value if isinstance(value, dict | Unknown) else {"guess": value}


def _listed_times(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    with located("{ first, last, count }"):
        even = EvenTimes.model_validate(value)
    width = even.last - even.first
    inner = [even.first + width * index / (even.count - 1) for index in range(even.count - 1)]
    return [*inner, even.last]


def _file_or_columns(value: Any) -> str | Columns | None:
    if value is None or isinstance(value, str):
        return value
    times = value.get("t") if isinstance(value, dict) else None
    if not isinstance(times, list) or not all(
        isinstance(column, list)
        and len(column) == len(times)
        and all(type(cell) in (int, float) and not abs(cell) >= 1e308 for cell in column)
        for column in value.values()
    ):
        raise InputError("expected a file's name, or lists of numbers by column: t and species.")
    return {name: [float(cell) for cell in column] for name, column in value.items()}


def _reactions_or_flag(value: Any) -> bool | list[int | str]:
    if isinstance(value, bool):
        return value
    if not isinstance(value, list) or not all(type(entry) in (int, str) for entry in value):
        raise InputError("expected a list of equations or of positions, or true.")
    return value


Times = Annotated[
    Annotated[list[Number], Field(min_length=1, max_length=MAX_POINTS)] | None,
    BeforeValidator(_listed_times),
]
Data = Annotated[Any, PlainValidator(_file_or_columns)]


class ExperimentEntry(Table):
    conditions: dict[str, Number] = {}
    times: Times = None
    data: Data = None


class Learn(Table):
    unknown: dict[str, Annotated[Unknown, BeforeValidator(_unknown_from_guess)]] = {}
    missing_reactions: Annotated[Any, PlainValidator(_reactions_or_flag)] = False
    experiments: list[ExperimentEntry] = Field([], max_length=MAX_EXPERIMENTS)
    sigma: dict[str, Positive] = {}

    # For observations sampled from the reference.
    unseen: dict[str, Number] = {}
    times: Times = None
    observed: Names = []
    noise: Annotated[Number, Field(ge=0)] = 0.0
    seed: Annotated[int, Field(ge=0)] = 0

    # For measurements.
    data: Data = None
    holdout: Annotated[Number, Field(ge=0, lt=1)] = DEFAULT_HOLDOUT

    @property
    def entries(self) -> list[ExperimentEntry]:
        return self.experiments or [ExperimentEntry(data=self.data)]

    @property
    def is_measured(self) -> bool:
        return self.entries[0].data is not None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if not self.unknown and not self.missing_reactions:
            raise InputError("there is nothing to learn; add unknown or missing_reactions.")
        if self.experiments and self.data is not None:
            raise InputError("data stands beside experiments; give each experiment its own.")
        if any((entry.data is not None) != self.is_measured for entry in self.entries):
            raise InputError("only some experiments have data; give it to all or to none.")
        if not self.is_measured:
            if self.holdout not in (0, DEFAULT_HOLDOUT):
                raise InputError("holdout is for measured data; without data, use unseen.")
            return self
        sampling = [key for key in ("unseen", "times", "observed", "noise") if getattr(self, key)]
        for key in sampling + ["times" for entry in self.entries if entry.times]:
            raise InputError(f"{key} is for sampled observations; with data, remove it.")
        return self

    def check_against(self, species: Collection[str], start: float, end: float) -> None:
        for key in ("observed", "sigma"):
            with located(key):
                require_known("species", getattr(self, key), species)
        for entry in self.entries:
            if isinstance(entry.data, dict):
                with located("data"):
                    require_known("species", [name for name in entry.data if name != "t"], species)
                    check_times(entry.data["t"], start, end)
            elif times := entry.times or self.times:
                with located("times"):
                    check_times(times, start, end)


def check_times(times: list[float], start: float, end: float) -> None:
    for time in times:
        if not start <= time <= end:
            raise InputError(
                f"t = {time:g} lies outside the span, {start:g} to {end:g}; check its unit, or "
                "change t_start or t_end."
            )
    if max(times, default=start) == start:
        raise InputError("it needs a time after the start.")
