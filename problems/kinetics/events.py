"""Jumps in the state, at given times or when a trigger turns positive."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from problems.errors import InputError, located
from problems.formulas.functions import TIME, Larger, Step
from problems.formulas.marks import Mark, Marks, MarkSearch
from problems.formulas.sums_of_products import columns
from problems.formulas.switch_search import SwitchSearch
from problems.kinetics.parameters import Parameters
from problems.schema.definition import Definition
from problems.schema.events import EventEntry

#: Ends the name of a species that is 1 while an event waits out its delay. An event that would
#: start a second wait makes it undefined.
WAITING = ".delay.runs"


@dataclass(frozen=True)
class Event:
    """It has either times or a trigger."""

    times: Sequence[sympy.Expr]
    trigger: sympy.Expr | None
    #: By species. All are worked out before any is set.
    values: Mapping[str, sympy.Expr]
    also_at_start: bool
    values_when_triggered: bool
    persistent: bool

    @property
    def inputs(self) -> set[str]:
        formulas = [*self.times, *self.values.values(), self.trigger or sympy.S.Zero]
        return {symbol.name for formula in formulas for symbol in formula.free_symbols}


class Events(Sequence[Event]):
    """A system's events, as functions of (t, y, parameters) with any leading axes."""

    def __init__(
        self,
        events: Sequence[Event] = (),
        species: Sequence[str] = (),
        parameters: Sequence[str] = (),
        fixed: Collection[str] = (),
    ) -> None:
        self._events = list(events)
        state, constants = (list(map(sympy.Symbol, names)) for names in (species, parameters))

        #: For each event, the positions of the species that it sets.
        self.targets = [[species.index(name) for name in event.values] for event in events]
        self._values = [columns(list(e.values.values()), state, constants) for e in events]
        self._times = columns([time for e in events for time in e.times], state, constants)
        self._ends = np.cumsum([len(event.times) for event in events], dtype=int)

        signs = [sympy.S.Zero if e.trigger is None else Step(e.trigger) for e in events]
        moving = {symbol for symbol in state if symbol.name not in fixed}
        self._signs = columns(signs, state, constants)
        marks = []
        for sign in signs:
            if sign.free_symbols & moving:
                marks += [Mark(sign - 0.5), *MarkSearch(moving).inside(sign)]
        #: Of the triggers that a solver must watch. The others' times are known ahead.
        self.watched = Marks(marks, state, constants)
        self.triggers_have_time = any(sign.has(TIME) for sign in signs)
        self.search = SwitchSearch([[sign] for sign in signs], constants, state, moving)

    def __len__(self) -> int:
        return len(self._events)

    def __getitem__(self, index: Any) -> Any:
        return self._events[index]

    @property
    def set_species(self) -> list[int]:
        return sorted({position for of_event in self.targets for position in of_event})

    def times(self, y: np.ndarray, parameters: np.ndarray) -> list[np.ndarray]:
        """For each event, its given times along the last axis."""
        return np.split(self._times.of_arrays(0.0, y, parameters), self._ends[:-1], axis=-1)

    def signs(self, t: Any, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """For each event, 1 if it has a trigger that is positive, and otherwise 0."""
        return self._signs.of_arrays(t, y, parameters)

    def values(self, index: int, t: Any, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return self._values[index].of_arrays(t, y, parameters)


def read_events(definition: Definition, parameters: Parameters) -> list[Event]:
    events = []
    for position, entry in enumerate(definition.events, 1):
        with located(f"event {position}"):
            events.append(_event(entry, definition, parameters))
    return events


def _event(entry: EventEntry, definition: Definition, parameters: Parameters) -> Event:
    moving = {sympy.Symbol(name) for name in definition.species.keys() - definition.fixed}
    with located("at"):
        times = list(map(parameters.written_out, entry.at))
        for time in times:
            if {symbol.name for symbol in time.free_symbols} - parameters.constants.keys():
                raise InputError("a time may hold numbers and constants only; use when instead.")
    trigger = None
    if entry.when is not None:
        with located("when"):
            trigger = parameters.written_out(entry.when)
            if any(_is_equality(step, moving) for step in trigger.atoms(Step)):
                raise InputError("no solver finds a species exactly at a value; use a bound.")
    values = {}
    for name, text in entry.set.items():
        with located(f"set: {name}"):
            values[name] = parameters.written_out(text)
    options = entry.also_at_start, entry.values_when_triggered, entry.persistent
    return Event(times, trigger, values, *options)


def _is_equality(step: sympy.Expr, moving: set[sympy.Symbol]) -> bool:
    """Whether it is step(abs(x)), with an x that changes smoothly."""
    (size,) = step.args
    return isinstance(size, Larger) and sum(size.args) == 0 and _moves_smoothly(size, moving)


def _moves_smoothly(node: sympy.Expr, moving: set[sympy.Symbol]) -> bool:
    smooth = node.xreplace({inner: sympy.Dummy() for inner in node.atoms(Step)})
    return bool(smooth.free_symbols & moving)
