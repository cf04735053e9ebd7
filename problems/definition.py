"""The keys of a problem file and their checks. docs/problem-files.md describes each."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from problems.errors import InputError, located, require_known, unknown_name
from problems.system import Conditions

MAX_SPECIES = 2_000
MAX_REACTIONS = 20_000
MAX_POINTS = 100_000


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError("expected a number, not true or false.")
    return value


def _number_or_text(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise InputError(f"expected a finite number or an expression in quotes, not {value!r:.60}.")
    return float(value)


def _usable_name(name: str) -> str:
    has_control = any(unicodedata.category(character) == "Cc" for character in name)
    if not 0 < len(name) <= 100 or has_control or name != name.strip():
        raise InputError("a name has 1 to 100 characters, on one line, with no space at its ends.")
    return name


Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Expression = Annotated[float | str, PlainValidator(_number_or_text)]
Name = Annotated[str, AfterValidator(_usable_name)]
Count = Annotated[int, Field(ge=2, le=MAX_POINTS)]


class Table(BaseModel):
    """A TOML table. Its keys may be in any letter case; an unknown one is refused."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, cls):
            return table
        if not isinstance(table, dict):
            raise InputError(f"expected a table with keys among {', '.join(cls.model_fields)}.")
        lowered = {key.lower(): value for key, value in table.items()}
        if len(lowered) < len(table):
            raise InputError("a key is repeated in another letter case; remove one.")
        require_known("key", lowered, cls.model_fields)
        return lowered


class ReactionEntry(Table):
    equation: str
    k: Expression | None = None
    rate: Expression | None = None

    @model_validator(mode="after")
    def _one_rate(self) -> Self:
        if (self.k is None) == (self.rate is None):
            raise InputError(f"give '{self.equation}' either k (mass action) or rate (any law).")
        return self


class Unknown(Table):
    guess: Positive
    depends_on: Literal["nothing", "time", "state"] = "nothing"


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
    return [even.first + width * index / (even.count - 1) for index in range(even.count - 1)] + [
        even.last
    ]


class Learn(Table):
    unknown: dict[str, Annotated[Unknown, BeforeValidator(_unknown_from_guess)]] = Field(
        min_length=1
    )
    unseen: dict[str, Number] = {}
    times: Annotated[list[Number] | None, BeforeValidator(_listed_times)] = Field(
        None, min_length=1, max_length=MAX_POINTS
    )


class Recipe(Table):
    """Settings that a source gives for this problem. They keep problem names out of methods."""

    profile: Literal["paper"]
    methods: list[str]
    settings: dict[str, Any]


class Definition(Table):
    name: Name
    description: str = ""
    t_start: Number = 0.0
    t_end: Number
    t_first: Number | None = None
    points: Count = 200
    max_step: Positive | None = None
    time_unit: str = ""
    unit: str = ""
    qss: list[str] = []
    major: list[str] = []
    reactions: list[ReactionEntry] = Field(min_length=1, max_length=MAX_REACTIONS)
    species: dict[Name, Annotated[Number, Field(ge=0)]] = Field(
        min_length=1, max_length=MAX_SPECIES
    )
    parameters: dict[Name, Expression] = {}
    learn: Learn | None = None
    recipes: list[Recipe] = []

    @model_validator(mode="after")
    def _times_are_in_order(self) -> Self:
        if not 0 < self.t_end - self.t_start < math.inf:
            raise InputError(f"t_end must be later than the start, {self.t_start:g}.")
        if self.t_first is not None and not self.t_start < self.t_first < self.t_end:
            raise InputError(f"t_first must lie between the start, {self.t_start:g}, and t_end.")
        if self.learn and (times := self.learn.times):
            if not self.t_start <= min(times) <= max(times) <= self.t_end:
                raise InputError("learn: times must lie between the start and t_end.")
            if max(times) == self.t_start:
                raise InputError("learn: times needs a time after the start.")
        return self

    @model_validator(mode="after")
    def _names_are_declared(self) -> Self:
        for name in self.parameters:
            if name in self.species:
                raise InputError(f"'{name}' is both a species and a parameter; rename one.")
        if "t" in self.species or "t" in self.parameters:
            raise InputError("'t' stands for time; give the species or parameter another name.")
        for key, names in (("qss", self.qss), ("major", self.major)):
            with located(key):
                require_known("species", names, self.species)
                if len(set(names)) < len(names):
                    raise InputError("a species is listed twice; remove one.")
        if self.learn:
            with located("learn: unknown"):
                require_known("parameter", self.learn.unknown, self.parameters)
        return self

    def changed(self, values: Conditions) -> "Definition":
        """With other initial values or parameters. A value replaces a whole expression."""
        tables: Mapping[str, dict[str, Any]] = {
            "species": dict(self.species),
            "parameters": dict(self.parameters),
        }
        for name, value in values.items():
            if name not in self.species and name not in self.parameters:
                raise unknown_name("species or parameter", name, [*self.species, *self.parameters])
            tables["species" if name in self.species else "parameters"][name] = value
        return Definition.model_validate(dict(self) | dict(tables))
