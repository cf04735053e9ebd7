"""The keys of a problem file and their checks."""

import hashlib
import json
import math
from collections.abc import Container
from typing import Any, Literal, Self, get_args

from pydantic import Field, ModelWrapValidatorHandler, field_validator, model_validator

from problems.errors import InputError, located, require_known
from problems.schema.emulate import TRAIN, Emulate
from problems.schema.events import MAX_EVENTS, EventEntry
from problems.schema.gas import Gas
from problems.schema.learn import Learn
from problems.schema.series import Parameter, Series
from problems.schema.solve import HINTS, Solve
from problems.schema.step import StepTable
from problems.schema.values import (
    Conditions,
    Count,
    Expression,
    Name,
    Names,
    Number,
    Positive,
    Table,
    as_number,
)

MAX_SPECIES = 2_000
MAX_REACTIONS = 20_000
MAX_PARAMETERS = 100_000
#: --t-end is a change like those of --param, under this name.
END = "t_end"
PREDICTED_STEPS = 100

TrackName = Literal["solve", "learn", "emulate", "step"]
TRACKS: tuple[TrackName, ...] = get_args(TrackName)


def offered_tracks(keys: Container[str]) -> tuple[TrackName, ...]:
    """By a problem file's keys: each track but `solve` needs a table of its name."""
    if END not in keys:
        return ("step",)
    return tuple(track for track in TRACKS if track == "solve" or track in keys)


class ReactionEntry(Table):
    #: As in `2 A + B -> C`, or `A <=> B` if it is reversible.
    equation: str
    #: Mass action: the rate is `k` times each reactant to the power of its coefficient.
    k: Expression | None = None
    #: With `<=>`: the constant of the way back.
    kr: Expression | None = None
    #: In place of `k`: the rate itself.
    rate: Expression | None = None
    #: The rise in temperature per unit of reaction.
    heat: Expression | None = None

    @model_validator(mode="after")
    def _one_rate(self) -> Self:
        if (self.k is None) == (self.rate is None):
            raise InputError(f"give '{self.equation}' either k (mass action) or rate (any law).")
        return self


class Recipe(Table):
    """Settings that a source gives for this problem. They keep problem names out of methods."""

    #: The profile under which it applies.
    profile: Literal["paper"]
    #: The methods that it applies to.
    methods: list[str]
    #: As in `{ hidden = "120x8", steps = 200000 }`.
    settings: dict[str, Any]


class Definition(Table):
    #: By default the file's name.
    name: Name
    #: What `list` says of it.
    description: str = ""
    #: The start of the span.
    t_start: Number = 0.0
    #: The end of the span. It is required unless there is a `[step]` table; by default such a file
    #: is then on that track alone.
    t_end: Number
    #: Score on a logarithmic grid from this time. Without it, the grid is linear.
    t_first: Number | None = None
    #: The size of the scoring grid.
    points: Count = 200
    #: A solver's longest step. Where rates depend on `t`, it is at most 1/500 of the span.
    max_step: Positive | None = None
    #: For figures. The times in tables are converted to it.
    time_unit: str = ""
    #: The same for amounts.
    unit: str = ""
    #: The tracks that it runs on. By default all that the file supports.
    tracks: list[TrackName] = []
    #: The species that `stiff-pinn` treats as quasi-steady. By default they are chosen for it.
    qss: Names = []
    #: The species that decide `nrmse_major`. By default those that change most.
    major: Names = []
    #: Species that are held at their initial value and not scored.
    fixed: Names = []
    #: State variables that may be negative. By default those that the equations take below zero.
    signed: Names = []
    #: The species that is a temperature, or `""` for none. By default one named `T`, `temp` or
    #: `temperature`, if it stands in an exponential or a reaction has `heat`.
    temperature: str | None = None
    #: The species and parameters that `reference` and `predict` print. By default the species.
    columns: Names = []
    #: A gas mechanism, which brings the species and the reactions.
    cantera: Gas | None = None
    #: The reactions. By default those of the mechanism that the file names.
    reactions: list[ReactionEntry] = Field(max_length=MAX_REACTIONS)
    #: Initial values, in output order. By default those of that mechanism.
    species: dict[Name, Number] = Field(max_length=MAX_SPECIES)
    #: Numbers; expressions of `t`, species and other parameters; or tables over time.
    parameters: dict[Name, Parameter] = Field({}, max_length=MAX_PARAMETERS)
    #: Species or numeric parameters that follow from others at the start, as in `B = "2 * A"`.
    at_start: dict[str, Expression] = {}
    #: Doses and other jumps in the state.
    events: list[EventEntry] = Field([], max_length=MAX_EVENTS)
    #: The options of the solve track.
    solve: Solve = Solve()
    #: Puts it on the learn track.
    learn: Learn | None = None
    #: Puts it on the emulate track.
    emulate: Emulate | None = None
    #: Puts it on the step track.
    step: StepTable | None = None
    #: Settings that a paper used for this problem.
    recipes: list[Recipe] = []

    @property
    def guessed(self) -> dict[str, float]:
        """The unknowns that have no true value, as with measured data, at their guesses."""
        unknown = self.learn.unknown if self.learn else {}
        lacking = [n for n in unknown if n not in self.parameters and n not in self.species]
        return {name: unknown[name].settled().guess for name in lacking}

    @property
    def tabulated(self) -> dict[str, Series]:
        return {name: one for name, one in self.parameters.items() if isinstance(one, Series)}

    @property
    def changeable(self) -> list[str]:
        """The names that `changed` takes."""
        # One mass fraction cannot change alone, as they add up to 1.
        species = filter(None, [self.temperature]) if self.cantera else self.species
        names = [*species, *self.parameters, *self.guessed, END, HINTS]
        if self.learn:
            keys = ["holdout", "nominal"] if self.learn.is_measured else ["noise", "seed"]
            names += [f"learn.{key}" for key in keys]
        names += [TRAIN] if self.emulate else []
        return names + (self.step.settable if self.step else [])

    def hash_on(self, track: TrackName | None) -> str:
        """Equal for problems whose scores on the track can be compared; with None, solutions."""
        labels = {"name", "description", "time_unit", "unit", "tracks", "recipes", "columns"}
        others = set(TRACKS) - {track}
        content = self.model_dump(exclude=labels | others, exclude_defaults=True)
        content.get("step", {}).get("states", {}).pop("file", None)  # its checksum counts
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    def changed(self, values: Conditions) -> "Definition":
        """With other initial values or parameters. A value replaces a whole expression."""
        if not values:
            return self
        require_known("species or parameter", values, self.changeable)
        species, parameters, learn = dict(self.species), dict(self.parameters), self.learn
        t_end, solve = self.t_end, self.solve
        for name, value in values.items():
            if name in species:
                species[name] = value
            elif name in parameters or name in self.guessed:
                parameters[name] = value
            elif name == END:
                t_end = value
            elif name == HINTS:
                if value not in (0, 1):
                    raise InputError(f"{HINTS} is 1 for hints or 0 for none, not {value:g}.")
                solve = Solve(hints=bool(value))
            elif name.startswith("learn."):
                assert learn is not None
                learn = Learn.model_validate(dict(learn) | {name.removeprefix("learn."): value})
        tables: dict[str, Any] = {"species": species, "parameters": parameters, "learn": learn}
        if self.emulate:
            emulate = tables["emulate"] = self.emulate.changed(values)
            tables["tracks"] = [track for track in self.tracks if emulate or track != "emulate"]
        if self.step:
            tables["step"] = self.step.changed(values)
        at_start = {name: rule for name, rule in self.at_start.items() if name not in values}
        tables |= {"solve": solve, "at_start": at_start, END: t_end}
        return Definition.model_validate(dict(self) | tables)

    @field_validator("parameters")
    @classmethod
    def _tables_come_last(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        """As TOML stores them, so that a stored run has the same order of parameters."""
        return dict(sorted(parameters.items(), key=lambda item: isinstance(item[1], Series)))

    @model_validator(mode="before")
    @classmethod
    def _a_flow_needs_no_end(cls, table: Any) -> Any:
        """Without one it is on the step track alone, and `predict` shows some whole steps."""
        if not isinstance(table, dict) or END in table or not table.get("step"):
            return table
        with located("step"):
            step = StepTable.model_validate(table["step"])
        end = min(PREDICTED_STEPS * step.dt[1], step.duration)
        return {"tracks": ["step"], "points": PREDICTED_STEPS + 1, END: end} | table

    @model_validator(mode="wrap")
    @classmethod
    def _what_events_set_is_state(cls, table: Any, check: ModelWrapValidatorHandler[Self]) -> Self:
        """A parameter that an event sets becomes a species that no reaction changes."""
        given = check(table)
        moved = {}
        for position, event in enumerate(given.events, 1):
            with located(f"event {position}: set"):
                require_known("species or parameter", event.set, given.species | given.parameters)
                if given.cantera and event.set.keys() != {given.temperature}:
                    raise InputError("in a gas, an event can set the temperature only.")
                for name in sorted(event.set.keys() & given.parameters.keys()):
                    if name in given.tabulated:
                        raise InputError(f"{name} is a table; give it a number.")
                    try:
                        moved[name] = as_number(given.parameters[name])
                    except InputError:
                        raise InputError(f"{name} is a formula; give it a number.") from None
        if not moved:
            return given
        parameters = {name: text for name, text in given.parameters.items() if name not in moved}
        tables = {"species": given.species | moved, "parameters": parameters}
        lists = {"fixed": [*given.fixed, *moved], "signed": [*given.signed, *moved]}
        return check(dict(given) | tables | lists)

    @model_validator(mode="after")
    def _times_are_in_order(self) -> Self:
        if not 0 < self.t_end - self.t_start < math.inf:
            raise InputError(f"t_end must be later than the start, {self.t_start:g}.")
        if self.t_first is not None and not self.t_start < self.t_first < self.t_end:
            raise InputError(f"t_first must lie between the start, {self.t_start:g}, and t_end.")
        return self

    @model_validator(mode="after")
    def _names_are_declared(self) -> Self:
        parameters = self.parameters | self.guessed
        for name in parameters:
            if name in self.species:
                raise InputError(f"'{name}' is both a species and a parameter; rename one.")
        if "t" in self.species or "t" in parameters:
            raise InputError("'t' stands for time; give the species or parameter another name.")
        lists = {"qss": self.qss, "major": self.major, "fixed": self.fixed, "signed": self.signed}
        for key, names in (lists | {"temperature": filter(None, [self.temperature])}).items():
            with located(key):
                require_known("species", names, self.species)
        with located("columns"):
            require_known("species or parameter", self.columns, [*self.species, *parameters])
        for name, value in self.species.items():
            if value < 0 and name not in self.signed:
                raise InputError(
                    f"species: {name}: {value:g} is negative. Make it 0 or more, or, if it is no "
                    f'amount, add signed = ["{name}"].'
                )
        for name in set(self.signed) & set(self.qss):
            raise InputError(f"{name} is signed, so it cannot be in qss; remove it there.")
        for name in set(self.fixed) & {*self.qss, *self.major}:
            raise InputError(f"{name} is fixed, so it cannot be in qss or major; remove it there.")
        if self.learn:
            with located("learn"):
                self.learn.check_against(self.species, self.t_start, self.t_end)
            if not self.learn.is_measured:
                with located("learn: unknown"):
                    names = [*self.parameters, *self.species]
                    require_known("parameter or species", self.learn.unknown, names)
        return self
