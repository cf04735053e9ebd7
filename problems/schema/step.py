"""The [step] table of a problem file."""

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

    #: How it differs from the initial values, as in `{ A = 0 }`.
    conditions: dict[str, Number] = {}
    #: A gas's temperature, in K.
    temperature: Positive | None = None
    #: A gas's mixture.
    mole_fractions: Mixture | None = None


class _Shared(Table):
    #: Inflows only: its share of the new particles, in proportion to the others'. A gas's is by
    #: mass.
    share: Positive = 1.0


class Inflow(Stream, _Shared):
    """Its share comes first, as the order of keys is part of a problem's hash."""


class Stirred(Table):
    #: The particles of a reactor: an even number.
    particles: Annotated[int, Field(ge=2, le=MAX_PARTICLES)] = 100
    #: Pairs are replaced by inflow at the rate 1 / `residence`.
    residence: Positive
    #: A particle p moves toward its partner q by dp/dt = (q - p) / `mixing`.
    mixing: Positive
    #: Pairs part, and are paired anew at random, at the rate 1 / `pairing`.
    pairing: Positive
    #: The streams that feed it. By default the initial values.
    inflows: list[Inflow] = Field([], max_length=100)

    @field_validator("particles")
    @classmethod
    def _come_in_pairs(cls, particles: int) -> int:
        if particles % 2:
            raise InputError("they mix in pairs; give an even number.")
        return particles


class FlameTable(Table):
    #: The cells of a flame. More give a finer grid.
    cells: Annotated[int, Field(ge=60, le=2000)] = 160
    #: The rate, per second, at which the gas cools toward the coldest stream.
    heat_loss: Annotated[Number, Field(ge=0)] = 0.0
    #: The stream that the gas's own mixture meets. Without one, the flame is premixed.
    against: Stream | None = None


class ParcelsTable(Table):
    #: A time of 10 to 100,000 steps. It takes the place of `steps`.
    duration: Positive
    #: A parcel y moves toward the background b by dy/dt = (b - y) / `dilution`, if that is given.
    dilution: Positive | None = None
    #: A stream. By default the parcel's initial values.
    background: Stream = Stream()
    #: The parcels of the test. Training cells come from about 250 others.
    count: Annotated[int, Field(ge=1, le=MAX_PARTICLES)] = 40
    #: Parcels start at times spread over this long. By default a day (86,400 without a
    #: `time_unit`), or less if `duration` is, or if a table ends sooner.
    spread: Annotated[Number, Field(ge=0)] | None = None


class CellFile(Table):
    """The user's cells stay in their file. The reader fills in what a stored run needs of it."""

    #: The file of cells. `states = "FILE"` says the same.
    file: str
    #: Filled in by the reader: its checksum.
    sha256: str = ""
    #: Filled in by the reader: the parameters that have a column in it.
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
    #: A value, or `[shortest, longest]`, from which steps are drawn on a logarithmic scale.
    dt: Annotated[tuple[Positive, Positive], BeforeValidator(_as_pair)]
    #: A file of your own cells, with a flow or without.
    states: Annotated[CellFile, _as_table("file")] | None = None
    #: The flow is a stirred reactor.
    stirred: Stirred | None = None
    #: The flow is a laminar flame.
    flame: FlameTable | None = None
    #: The flow is of air parcels.
    parcels: ParcelsTable | None = None
    #: Conditions that differ between reactors, flames or parcels, as under `[emulate]`: a pressure
    #: or a rate constant, or the inflow's `phi`, `temperature` or initial values.
    vary: dict[str, Annotated[Range, _as_table("range")]] = Field({}, max_length=MAX_VARIED)
    #: The length of the test flow, at most 20 million over `particles` or `cells`. By default 3
    #: residence times, or a flame's 3 time scales, within 300 and 3,000.
    steps: Annotated[int, Field(ge=10, le=MAX_FLOW_STEPS)] | None = None
    #: The most cells that a method is given. It gets a tenth as many more for validation.
    train: Annotated[int, Field(ge=100, le=MAX_TRAINING_CELLS)] = 80_000
    #: The share of your own cells that is kept for the test, of which up to 10,000 are used.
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
