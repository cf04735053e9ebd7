"""The [learn] table of a problem file."""

import math
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

import sympy
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from problems.errors import InputError, located
from problems.formulas.expressions import parse_expression
from problems.schema.series import Series
from problems.schema.values import MAX_POINTS, Count, Expression, Names, Number, Table

MAX_EXPERIMENTS = 1_000
DEFAULT_HOLDOUT = 0.2
#: In `noise_scale` and `noise_distribution`. No species or parameter has this name.
ALL_COLUMNS = ""

#: Measurements by column, with NaN for an empty cell: `t`; readings; their `sigma_column`; and
#: numeric parameters that are set row by row, to a number or to another one's name.
Columns = dict[str, list[Any]]
#: What an experiment sets: a number, or a rule like those of [at_start].
Settings = Mapping[str, float | str]
DependsOn = Literal["nothing", "time", "state"]
Scale = Literal["log", "linear"]
NoiseScale = Literal["linear", "log", "log10"]
Distribution = Literal["normal", "laplace"]


def sigma_column(name: str) -> str:
    return f"sigma({name})"


def column_kinds(
    species: Collection[str], parameters: Mapping[str, float | str | Series]
) -> tuple[list[str], list[str]]:
    """The names that may head readings, and the parameters that are numbers."""
    symbols = {name: sympy.Symbol(name) for name in [*species, *parameters]}
    formulas, numbers = list[str](), list[str]()
    for name, text in parameters.items():
        with located(f"parameters: {name}"):
            is_number = not isinstance(text, Series) and parse_expression(text, symbols).is_number
            (numbers if is_number else formulas).append(name)
    return [*species, *formulas], numbers


class Prior(Table):
    #: With a `log-` kind, `mean` and `sigma` are of the natural logarithm, but the density is that
    #: of the value itself.
    distribution: Literal["normal", "laplace", "log-normal", "log-laplace"] = "normal"
    #: Its centre, on its scale.
    mean: Number
    #: Its width, on its scale.
    sigma: Annotated[Number, Field(gt=0)]
    #: On a log scale, the density is that of the logarithm.
    scale: NoiseScale = "linear"

    @property
    def stated_scale(self) -> NoiseScale:
        """That of `mean` and `sigma`."""
        return "log" if self.distribution.startswith("log-") else self.scale

    @model_validator(mode="after")
    def _takes_one_logarithm(self) -> Self:
        if self.scale != "linear" and self.distribution.startswith("log-"):
            raise InputError(f"{self.distribution} is of the value itself; remove scale.")
        return self


class Unknown(Table):
    """As a method gets it, with nothing left open."""

    guess: Number
    depends_on: DependsOn = "nothing"
    bounds: tuple[float, float] = (0.0, math.inf)
    scale: Scale = "log"
    prior: Prior | None = None

    @model_validator(mode="after")
    def _guess_is_within_bounds(self) -> Self:
        low, high = self.bounds
        if not (low < high and low <= self.guess <= high):
            raise InputError("write bounds = [low, high], with the guess between the two.")
        if self.scale == "log" and (self.guess <= 0 or low < 0):
            raise InputError("a log scale needs a guess greater than 0, and no bound below 0.")
        if self.prior and self.depends_on != "nothing":
            raise InputError(f"a prior is for a constant, and this depends on {self.depends_on}.")
        if self.prior and self.prior.stated_scale != "linear" and (self.guess <= 0 or low < 0):
            raise InputError("its prior needs a guess greater than 0, and no bound below 0.")
        return self


class UnknownEntry(Table):
    """As a file gives it."""

    #: Where methods start. By default the middle of the bounds, on its scale.
    guess: Number | None = None
    #: What a parameter of rates or observables may vary with.
    depends_on: DependsOn = "nothing"
    #: `[low, high]`. Amounts, mass-action constants and sigmas stay at 0 or above.
    bounds: tuple[float, float] | None = None
    #: A log scale keeps it positive. By default it is linear only if the guess is 0 or less, a
    #: bound is negative, or the unknown has no bounds and is only added to observables.
    scale: Scale | None = None
    #: What is known beforehand of a constant. A uniform prior is `bounds`.
    prior: Prior | None = None

    def settled(self, is_offset: bool = False, is_never_negative: bool = False) -> Unknown:
        """What the file leaves open follows from the unknown's role in the model."""
        if self.prior and self.prior.stated_scale != "linear":
            is_offset, is_never_negative = False, True
        low, high = self.bounds or (-math.inf if is_offset else 0.0, math.inf)
        guess = self.guess
        if guess is None:
            if not math.isfinite(high - low):
                raise InputError("give it a guess, or finite bounds.")
            is_log = low > 0 and high > 0 and self.scale != "linear"
            guess = math.sqrt(low) * math.sqrt(high) if is_log else (low + high) / 2
        scale = self.scale or ("log" if guess > 0 and low >= 0 else "linear")
        if self.bounds is None:
            low = 0.0 if scale == "log" or (is_never_negative and guess >= 0) else -math.inf
        return Unknown(**dict(self) | {"guess": guess, "bounds": (low, high), "scale": scale})

    @model_validator(mode="after")
    def _can_be_settled(self) -> Self:
        self.settled()
        return self


class EvenTimes(Table):
    #: The first time.
    first: Number
    #: The last time.
    last: Number
    #: The number of evenly spaced times.
    count: Count


def _unknown_from_guess(value: Any) -> Any:
    return value if isinstance(value, dict | UnknownEntry) else {"guess": value}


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
        and all(_is_cell(name, cell) for cell in column)
        for name, column in value.items()
    ):
        raise InputError(
            "expected a file's name, or equally long lists of numbers by column: t and readings."
        )
    return {
        name: [cell if isinstance(cell, str) else float(cell) for cell in column]
        for name, column in value.items()
    }


def _is_cell(column: str, cell: Any) -> bool:
    if isinstance(cell, str):
        return column != "t"
    is_steady_state = column == "t" and cell == math.inf
    return is_steady_state or (type(cell) in (int, float) and not abs(cell) >= 1e308)


def _one_for_all(value: Any) -> Any:
    return {ALL_COLUMNS: value} if isinstance(value, str) else value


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
    #: Its label.
    name: str = ""
    #: Its initial values or known parameters: numbers, or rules like those of `[at_start]`.
    conditions: dict[str, Expression] = {}
    #: With data: it starts from the steady state under these conditions, but for the species that
    #: `conditions` set. Formulas see the stated initial values, not that state.
    preequilibration: dict[str, Expression] | None = None
    #: Its own sampling times, as under `[learn]`.
    times: Times = None
    #: Its own measurements, as under `[learn]`.
    data: Data = None
    #: As under `[learn]`.
    time_column: str = ""
    #: As under `[learn]`.
    sheet: str = ""


class Learn(Table):
    #: Parameters, and species for their initial values. Each has a guess, or a table.
    unknown: dict[str, Annotated[UnknownEntry, BeforeValidator(_unknown_from_guess)]] = {}
    #: Reactions that methods do not get, by equation or by position from 1. `true` says that the
    #: list of reactions is itself incomplete.
    missing_reactions: Annotated[Any, PlainValidator(_reactions_or_flag)] = False
    #: Several experiments, which share the unknowns.
    experiments: list[ExperimentEntry] = Field([], max_length=MAX_EXPERIMENTS)
    #: By column, the standard deviation: a number or an expression. An unknown in it is estimated,
    #: and its sign does not count. A reading's own, from its table or a list named `"sigma(A)"`,
    #: comes first. Readings with neither share one, at its likeliest value.
    sigma: dict[str, Expression] = {}
    #: For all columns or by column; by default linear. On a log scale, the error and its sigma are
    #: those of the logarithm.
    noise_scale: Annotated[dict[str, NoiseScale], BeforeValidator(_one_for_all)] = {}
    #: For all columns or by column; by default normal. Laplace noise gives outliers less weight,
    #: and its sigma is the mean size of an error.
    noise_distribution: Annotated[dict[str, Distribution], BeforeValidator(_one_for_all)] = {}

    # For observations sampled from the reference.
    #: Without data: other initial values or known parameters, for `nrmse_unseen`.
    unseen: dict[str, Number] = {}
    #: Without data: a list, or `{ first, last, count }`. By default 100, spaced like the grid.
    times: Times = None
    #: Without data: the species and observables that are read. By default all species.
    observed: Names = []
    #: Without data: relative Gaussian noise, so that 0.02 is 2% of each value.
    noise: Annotated[Number, Field(ge=0)] = 0.0
    #: The seed of that noise, so that all methods and runs see the same data.
    seed: Annotated[int, Field(ge=0)] = 0

    # For measurements.
    #: A table, by its path from the problem file, or lists as in `{ t = [1, 2], A = [0.7, nan] }`.
    data: Data = None
    #: The share of the measured times that is kept for `nrmse_unseen`. They are evenly spread, and
    #: repeats at one time stay together.
    holdout: Annotated[Number, Field(ge=0, lt=1)] = DEFAULT_HOLDOUT
    #: Whether the unknowns' values under `[parameters]` and `[species]` replace their guesses.
    nominal: bool = False
    #: When a reading at the very time of an event was taken; needed if the event changes it. For a
    #: trough and a peak at one dose, say `"before"` and give the peak a later time.
    at_events: Literal["before", "after"] | None = None
    #: The heading of the time column. By default `t`, `time`, or a unit of time such as `Days`.
    time_column: str = ""
    #: The sheet of a workbook. By default the one visible sheet that holds a table.
    sheet: str = ""

    @property
    def entries(self) -> list[ExperimentEntry]:
        return self.experiments or [ExperimentEntry(data=self.data)]

    @property
    def is_measured(self) -> bool:
        return self.entries[0].data is not None

    def scale_of(self, column: str) -> NoiseScale:
        return self.noise_scale.get(column) or self.noise_scale.get(ALL_COLUMNS, "linear")

    def is_laplace(self, column: str) -> bool:
        stated = self.noise_distribution
        return stated.get(column, stated.get(ALL_COLUMNS)) == "laplace"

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
            has_before = any(entry.preequilibration is not None for entry in self.entries)
            if self.nominal or self.at_events or has_before:
                raise InputError(
                    "at_events, nominal and preequilibration are for measured data; add data."
                )
            return self
        sampling = [key for key in ("unseen", "times", "observed", "noise") if getattr(self, key)]
        for key in sampling + ["times" for entry in self.entries if entry.times]:
            raise InputError(f"{key} is for sampled observations; with data, remove it.")
        return self

    def check_against(self, species: Collection[str], start: float, end: float) -> None:
        for entry in self.entries:
            if isinstance(entry.data, dict):
                with located("data"):
                    check_times(entry.data["t"], start, end)
            elif times := entry.times or self.times:
                with located("times"):
                    check_times(times, start, end)
                    if max(times) == start:
                        raise InputError("it needs a time after the start.")


def check_times(times: list[float], start: float, end: float) -> None:
    """Infinity stands for the steady state."""
    for time in times:
        if not start <= time <= end and time != math.inf:
            raise InputError(
                f"t = {time:g} lies outside the span, {start:g} to {end:g}; check its unit, or "
                "change t_start or t_end."
            )
