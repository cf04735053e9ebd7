"""What methods compute with: a right-hand side, and an initial value problem around it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from scipy import linalg

from problems.errors import require_known
from problems.formulas.marks import Marks
from problems.formulas.switch_search import FEWEST_FORCED_STEPS, SwitchSearch
from problems.kinetics.events import Events
from problems.kinetics.start_rules import StartRules
from problems.schema.values import Conditions

if TYPE_CHECKING:
    import torch

Array = TypeVar("Array", np.ndarray, "torch.Tensor")

#: Over the span.
FEWEST_WATCHED_STEPS = 32
#: Between two switches. A single step could see a pulse's two ends, and nothing of the pulse.
FEWEST_STEPS = 8


class System(ABC):
    """dy/dt = rhs(t, y, parameters), in float64, for NumPy arrays and torch tensors alike.

    `y` has shape (..., species). `t` broadcasts to (...), and `parameters` to (..., parameters);
    left out, they are `parameter_values`. With tensors, results are differentiable.
    """

    species: tuple[str, ...]
    parameter_names: tuple[str, ...]
    parameter_values: np.ndarray
    depends_on_time: bool
    #: Where another program has its own model of the system, that program's name. It then
    #: checks the reference solution, down to this size of a species.
    own_solver: str | None = None
    resolution = 0.0
    #: Whether a switch in a species has been softened to a steep ramp.
    has_ramps = False
    _original: "System | None" = None
    #: Whether its Jacobian may change by many powers of ten within a solver's tolerance.
    is_sharp = False
    events = Events()
    #: Finds the times at which the rates jump, have a kink, or pulse.
    switches = SwitchSearch((), (), (), ())
    #: Where the species make them do so.
    marks = Marks()

    @abstractmethod
    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array: ...

    @abstractmethod
    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        """Entry (..., i, j) is the derivative of rhs i by species j."""

    @property
    @abstractmethod
    def conservation_laws(self) -> np.ndarray:
        """Independent rows L with L @ rhs = 0."""

    def jacobian_among(self, species: np.ndarray, t: Any, y: np.ndarray) -> np.ndarray:
        """Only the rows and columns of these species, which may cost less."""
        return self.jacobian(t, y)[..., species[:, None], species]

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any, *shared: Any) -> Any:
        """As a column of CasADi expressions. `shared` may stand in for `symbolic_shared`."""
        raise NotImplementedError

    @property
    def formulas(self) -> object:
        """One object for all copies that differ only in parameters, to keep generated code by."""
        return self._original or self

    def symbolic_shared(self, y: Any, parameters: Any) -> list[Any]:
        """Quantities that every rate needs and every species changes, as a gas's density."""
        return []

    def precise_rhs(self, t: float, y: np.ndarray) -> np.ndarray:
        """`rhs` of one state, with as little rounding as the system can manage."""
        return self.rhs(t, y)

    def switch_times(
        self, start: float, end: float, parameters: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Times inside (start, end) at which the rates jump, have a kink, or pulse."""
        return self.switches.times(start, end, parameters, y)

    @property
    def can_pulse(self) -> bool:
        return self.depends_on_time or bool(self.marks)

    @property
    def watched(self) -> list[Marks]:
        """What a solver must look at along its solution."""
        return [marks for marks in (self.marks, self.events.watched) if marks]

    @property
    def keeps_signs(self) -> bool:
        """Whether the form of the rates shows that no species can pass from above zero to below."""
        return True

    def with_signed(self, names: Collection[str]) -> Self:
        """With rates that hold as written where these species are negative."""
        return self

    def softened(self, rtol: float, atol: np.ndarray) -> Self:
        """The same to within these tolerances, without the jumps and infinite slopes in the
        species on which a solver would stall."""
        return self

    def with_multipliers(self) -> tuple[Self, dict[str, frozenset[str]]]:
        """The same, with a parameter that multiplies each reaction; and by those, its species."""
        raise NotImplementedError

    def skeleton(self, kept: Collection[str]) -> Self:
        """With the reactions among these species, and the same parameters.

        Another species stays in the state, and stands still, only if a rate reads it.
        """
        raise NotImplementedError

    def with_parameters(self, values: Conditions) -> Self:
        changed = copy.copy(self)
        changed._original = self._original or self
        pairs = zip(self.parameter_names, self.parameter_values, strict=True)
        changed.parameter_values = np.array([values.get(name, old) for name, old in pairs], float)
        return changed


@dataclass(frozen=True, kw_only=True)
class Model:
    """A system with initial values and a time span."""

    system: System
    initial: np.ndarray
    t_start: float
    t_end: float
    max_step: float | None = None
    #: Species that are held constant, and the one that is a temperature.
    fixed: tuple[str, ...] = ()
    temperature: str | None = None
    #: Species that may be negative.
    signed: tuple[str, ...] = ()
    start_rules: StartRules = field(default_factory=lambda: StartRules({}))

    @property
    def species(self) -> tuple[str, ...]:
        return self.system.species

    @property
    def span(self) -> float:
        return self.t_end - self.t_start

    @property
    def events(self) -> Events:
        return self.system.events

    @property
    def has_stops(self) -> bool:
        """Whether more than switches in time interrupt a solver."""
        return bool(self.events or self.system.marks)

    @property
    def step_bound(self) -> float:
        """The longest step for a solver, which could otherwise stride over a pulse or a trigger."""
        is_bound = self.system.depends_on_time or self.events.watched
        forced = self.span / FEWEST_FORCED_STEPS if is_bound else np.inf
        return min(forced, self.watched_step)

    @property
    def watched_step(self) -> float:
        """Where steps are exact, they would grow too long to see a species pass a mark twice."""
        watched = self.span / FEWEST_WATCHED_STEPS if self.system.watched else np.inf
        return min(watched, self.max_step or np.inf)

    @property
    def fewest_steps(self) -> int:
        """Between two switches. Between two rows of a table, no pulse can hide."""
        is_plain = self.system.switches.follows_tables and not self.system.watched
        return 1 if is_plain else FEWEST_STEPS

    def switches_until(self, end: float) -> np.ndarray:
        """With the events' given times, but as if no event moved a switch."""
        values = self.system.parameter_values
        switches = self._switches_from(self.initial, values, end)
        if not self.events:
            return switches
        times = np.concatenate(self.events.times(self.initial, values))
        return np.union1d(switches, times[(self.t_start < times) & (times < max(end, self.t_end))])

    @property
    def switching_species(self) -> list[int]:
        """The positions of those that may move a switch."""
        return [*self.system.switches.needed_species, *self.events.search.needed_species]

    def switch_inputs(self, states: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """What decides the switches: a row for each trajectory, or one row if they all agree."""
        inputs = parameters[:, self.system.switches.needed + self.events.search.needed]
        if species := self.switching_species:
            inputs = np.hstack([inputs, states[:, species]])
        return inputs if (inputs != inputs[0]).any() else inputs[:1]

    def switch_table(self, states: np.ndarray, parameters: np.ndarray, end: float) -> np.ndarray:
        """A row for each trajectory, padded with infinity, or one row if they all agree."""
        rows = range(len(self.switch_inputs(states, parameters)))
        each = [self._switches_from(states[i], parameters[i], end) for i in rows]
        table = np.full((len(each), max(map(len, each))), np.inf)
        for row, times in zip(table, each, strict=True):
            row[: len(times)] = times
        return table

    def _switches_from(self, state: np.ndarray, parameters: np.ndarray, end: float) -> np.ndarray:
        """Sought over the whole span at least, since `step_bound` says which pulses are short."""
        start, end = self.t_start, max(float(end), self.t_end)
        switches = self.system.switch_times(start, end, parameters, state)
        if not self.events.search.parts:
            return switches
        beyond = end + 1e-9 * (end - start)  # a trigger may turn at the very end
        turns = self.events.search.times(start, beyond, parameters, state)
        return np.union1d(switches, turns)

    def softened(self, rtol: float, atol: float | np.ndarray) -> Self:
        system = self.system.softened(rtol, np.full(len(self.initial), atol))
        return self if system is self.system else replace(self, system=system)

    def with_signed(self, names: Collection[str]) -> Self:
        return replace(self, system=self.system.with_signed(names), signed=(*self.signed, *names))

    def skeleton(self, kept: Collection[str]) -> "Model":
        system = self.system.skeleton(kept)
        return Model(
            system=system,
            initial=self.initial[list(map(self.species.index, system.species))],
            t_start=self.t_start,
            t_end=self.t_end,
            max_step=self.max_step,
            fixed=tuple(name for name in self.fixed if name in system.species),
            temperature=self.temperature,
            signed=tuple(name for name in self.signed if name in system.species),
        )

    @property
    def is_signed(self) -> np.ndarray:
        return np.array([name in self.signed for name in self.species], bool)

    def folded(self, y: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """|y|, but for the signed species. `columns` says which species `y` holds."""
        return np.where(self.is_signed[columns], y, np.abs(y)) if self.signed else np.abs(y)

    def under(self, conditions: Conditions | None) -> Self:
        if not conditions:
            return self
        names = self.species + self.system.parameter_names
        require_known("species or parameter", conditions, names)
        values = self._values() | {name: np.float64(value) for name, value in conditions.items()}
        values |= self.start_rules.derive(values, conditions)
        initial = np.array([values[name] for name in self.species], float)
        return replace(self, system=self.system.with_parameters(values), initial=initial)

    def starts(self, names: Sequence[str], values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`under` for a row of values each: the initial values and the parameters, row by row."""
        found = self._values() | dict(zip(names, values.T, strict=True))
        found |= self.start_rules.derive(found, names)
        table = np.column_stack([np.broadcast_to(value, len(values)) for value in found.values()])
        return table[:, : len(self.species)].copy(), table[:, len(self.species) :].copy()

    def moving_starts(self, names: Sequence[str], values: "torch.Tensor") -> dict[str, Any]:
        """The same in torch: a column for each name that is given or follows a rule."""
        given = dict(zip(names, values.unbind(dim=1), strict=True))
        needed = self.start_rules.inputs - given.keys()
        one = values[:, 0] * 0 + 1
        found = {
            name: one * float(value) for name, value in self._values().items() if name in needed
        }
        derived = self.start_rules.derive(found | given, names, "torch")
        return given | {name: one * value for name, value in derived.items()}

    def _values(self) -> dict[str, Any]:
        names, system = self.species + self.system.parameter_names, self.system
        return dict(zip(names, [*self.initial, *system.parameter_values], strict=True))


def laws_conserved_by(changes: np.ndarray) -> np.ndarray:
    """Independent rows L with L @ changes = 0."""
    if changes.shape[1] > changes.shape[0] > 100:  # the same laws, from a far smaller matrix
        changes = linalg.qr(changes.T, mode="r")[0][: len(changes)].T
    basis = linalg.null_space(changes.T).T if changes.size else np.eye(len(changes))
    if len(basis) == 0:
        return basis
    # Giving each law a species of its own turns an arbitrary basis into readable sums.
    pivots = np.sort(linalg.qr(basis, pivoting=True, mode="r")[1][: len(basis)])
    laws = np.linalg.solve(basis[:, pivots], basis)
    return np.where(np.abs(laws - laws.round()) < 1e-11, laws.round(), laws)
