"""What is stored of a run. docs/results.md describes the format."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from problems.schema.definition import TrackName

FORMAT_VERSION = 3

Status = Literal["ok", "diverged", "timeout", "failed", "skipped"]


#: Of a solver that no setting makes as accurate as a row, or as inaccurate.
Mismatch = Literal["more accurate", "less accurate"]


class CurvePoint(NamedTuple):
    #: Empty for the run itself, by the same measure of error.
    scheme: str
    seconds: float
    error: float


class RaceRecord(BaseModel):
    """What the race against the yardstick found, beside its scores."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    scheme: str = ""
    #: By the name of each speed-up that is not at equal error.
    mismatches: dict[str, Mismatch] = {}
    curve: list[CurvePoint] = []


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    format_version: int = FORMAT_VERSION
    created: datetime
    command: str

    problem: str
    source: str = ""
    changes: dict[str, float]
    stiffness: float | None = None
    track: TrackName
    #: None unless the problem and its test are those of a frozen suite.
    suite: int | None = None
    #: Which solvers its speed was compared with. A faster set gets the next number.
    yardstick: int = 3
    in_sample: bool = False
    method: str
    is_baseline: bool = False
    #: Whether the method leaned on the solve track's hints. None where that is not known.
    uses_hints: bool | None = None
    #: Whether `score` made it, from predictions that were made elsewhere.
    is_outside: bool = False
    plugins: list[str] = []
    profile: str
    settings: dict[str, Any]
    chosen: list[str]
    seed: int
    max_seconds: float | None = None
    #: The trials from which `tune` chose its settings, and their time. An untuned run has none.
    tuning_trials: int = 0
    tuning_seconds: float | None = None

    status: Status
    reason: str = ""
    qss: list[str] = []
    notes: dict[str, str] = {}
    scores: dict[str, float] = {}
    species_rmse: dict[str, float] = {}
    species_flow_error: dict[str, float] = {}
    race: RaceRecord = RaceRecord()

    train_seconds: float | None = None
    predict_seconds: float | None = None
    cpu_seconds: float | None = None
    threads: int | None = None
    parameter_count: int | None = None
    peak_memory_mb: float | None = None

    device: str
    hardware: str
    jobs: int
    versions: dict[str, str]
    problem_hash: str
    data_hash: str
    code_hash: str
    #: Of all that decides the result. A later command with the same key reuses the run.
    key: str = ""

    @property
    def seconds(self) -> float | None:
        """A method's cost."""
        if self.train_seconds is None:
            return None
        return self.train_seconds + (self.predict_seconds or 0)

    @property
    def settings_label(self) -> str:
        return label({name: self.settings[name] for name in self.chosen})


def label(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={_plain(value)}" for name, value in values.items())


def _plain(value: Any) -> str:
    """As a user would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = f"{value:g}" if float(f"{value:g}") == value else repr(value)
        return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    if isinstance(value, dict):
        return ";".join(f"{name}:{_plain(inner)}" for name, inner in value.items()) or "none"
    return str(value)
