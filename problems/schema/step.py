"""The [step] table of a problem file. docs/step.md describes each key."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from problems.errors import InputError
from problems.schema.emulate import MAX_VARIED, Range
from problems.schema.gas import Mixture
from problems.schema.values import Conditions, Number, Positive, Table

MAX_PARTICLES, MAX_FLOW_STEPS, MAX_TRAINING_CELLS = 10_000, 100_000, 5_000_000
#: What --param can set, as step.NAME: in the table itself, and in each kind of flow.
TABLE_KEYS = ("dt", "train", "holdout", "steps")
FLOW_KEYS = {
    "stirred": ("particles", "residence", "mixing", "pairing"),
    "flame": ("cells", "heat_loss"),
    "parcels": ("duration", "dilution", "count", "spread"),
}
FLOWS = "stirred, flame or parcels"


class Stream(Table):
    """How it differs from the initial values."""

    conditions: dict[str, Number] = {}
    #: Of a gas.
    temperature: Positive | None = None
    mole_fractions: Mixture | None = None


class _Shared(Table):
    #: In proportion to those of the other inflows.
    share: Positive = 1.0


class Inflow(Stream, _Shared):
    """Its share comes first, as the order of keys is part of a problem's hash."""


class Stirred(Table):
    particles: Annotated[int, Field(ge=2, le=MAX_PARTICLES)] = 100
    residence: Positive
    mixing: Positive
    pairing: Positive
    inflows: list[Inflow] = Field([], max_length=100)

    @field_validator("particles")
    @classmethod
    def _come_in_pairs(cls, particles: int) -> int:
        if particles % 2:
            raise InputError("they mix in pairs; give an even number.")
        return particles


class FlameTable(Table):
    cells: Annotated[int, Field(ge=60, le=2000)] = 160
    #: The rate, per second, at which the gas cools toward the coldest stream.
    heat_loss: Annotated[Number, Field(ge=0)] = 0.0
    #: The stream that the gas's own mixture meets. Without one, the flame is premixed.
    against: Stream | None = None


class ParcelsTable(Table):
    duration: Positive
    #: The time in which a parcel's air gives way to the background's. Without one, it never does.
    dilution: Positive | None = None
    background: Stream = Stream()
    count: Annotated[int, Field(ge=1, le=MAX_PARTICLES)] = 40
    #: Of the times at which parcels start. Without one, it is a day.
    spread: Annotated[Number, Field(ge=0)] | None = None


class CellFile(Table):
    """The user's cells stay in their file. The reader fills in what a stored run needs of it."""

    file: str
    sha256: str = ""
    #: The parameters that have a column in it.
    parameters: list[str] = []


def _as_table(key: str) -> BeforeValidator:
    return BeforeValidator(lambda v: v if isinstance(v, dict | Table) else {key: v})


def _as_pair(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise InputError("give one value, or a range as [shortest, longest].")
    return value


class StepTable(Table):
    dt: Annotated[tuple[Positive, Positive], BeforeValidator(_as_pair)]
    states: Annotated[CellFile, _as_table("file")] | None = None
    stirred: Stirred | None = None
    flame: FlameTable | None = None
    parcels: ParcelsTable | None = None
    vary: dict[str, Annotated[Range, _as_table("range")]] = Field({}, max_length=MAX_VARIED)
    steps: Annotated[int, Field(ge=10, le=MAX_FLOW_STEPS)] | None = None
    train: Annotated[int, Field(ge=100, le=MAX_TRAINING_CELLS)] = 80_000
    holdout: Annotated[Number, Field(gt=0, le=0.9)] = 0.2

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.dt[0] > self.dt[1]:
            raise InputError("dt: write [shortest, longest], with the lower value first.")
        if not (self.states or self.kind):
            raise InputError(f'give your own cells, as states = "FILE", or a flow: {FLOWS}.')
        if len(kinds := [key for key in FLOW_KEYS if getattr(self, key)]) > 1:
            raise InputError(f"it has one flow; remove {' or '.join(kinds)}.")
        if not self.kind and (self.vary or self.steps):
            key = "vary" if self.vary else "steps"
            raise InputError(f"{key} belongs to a flow; add {FLOWS}, or remove {key}.")
        if self.parcels and self.steps:
            raise InputError("parcels last for their duration; set that, and remove steps.")
        return self

    @property
    def kind(self) -> str:
        """The key of its flow, or empty."""
        return next((key for key in FLOW_KEYS if getattr(self, key)), "")

    @property
    def duration(self) -> float:
        """Of its flow, where the table states one."""
        return self.parcels.duration if self.parcels else math.inf

    @property
    def settable(self) -> list[str]:
        unused = ("holdout",) * (not self.states) + ("steps",) * (self.kind in ("", "parcels"))
        keys = TABLE_KEYS + FLOW_KEYS.get(self.kind, ())
        return [f"step.{key}" for key in keys if key not in unused]

    def changed(self, values: Conditions) -> "StepTable":
        """With those of the values that are `settable`. A condition that is set stops varying."""
        table = self.model_dump()
        table["vary"] = {name: span for name, span in self.vary.items() if name not in values}
        for name in values.keys() & self.settable:
            key = name.removeprefix("step.")
            (table if key in TABLE_KEYS else table[self.kind])[key] = values[name]
        return StepTable.model_validate(table)
