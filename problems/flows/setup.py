"""From a [step] table to its reactor, and to the parameters that differ between cells."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from problems.box import Box
from problems.errors import InputError, located, require_known
from problems.flows.conserved import Conserved
from problems.flows.stirred import Feed, StirredReactor
from problems.kinetics.system import Model
from problems.readers.cantera import mass_fractions_of
from problems.schema.definition import Definition
from problems.schema.step import Inflow, StepTable
from problems.solvers.batches import RodasBatches
from problems.solvers.work import SolverError

#: Where no equilibrium is known, a flow starts from its inflow after so many residence times.
LONG_AFTER = 100
START_RTOL, START_FLOOR = 1e-8, 1e-8


@dataclass(frozen=True)
class FlowSetup:
    model: Model
    table: StepTable

    def check(self, definition: Definition) -> None:
        """Raises `InputError` for what makes no sense in a flow."""
        if self.model.events:
            raise InputError("a cell has no history, so there may be no events; remove them.")
        if self.model.system.is_forced:
            raise InputError("a cell has no clock, so no rate may depend on time; remove that.")
        numbers = {*self.model.species, *self.model.system.parameter_names}
        valid = [name for name in definition.changeable if name in numbers]
        with located("vary"):
            require_known("species or numeric parameter", self.table.vary, valid)
            for side in (0, 1):
                definition.changed({name: r.range[side] for name, r in self.table.vary.items()})
        for name in self.table.states.parameters if self.table.states else ():
            if name not in self.rate_parameters:
                raise InputError(f"states: no rate depends on {name}; remove its column.")
        for position, inflow in enumerate(self._inflows, 1):
            with located(f"stirred: inflow {position}"):
                require_known("species or numeric parameter", inflow.conditions, valid)
                definition.changed(inflow.conditions)
                for name in inflow.conditions.keys() & self.rate_parameters:
                    raise InputError(f"{name} holds for the whole reactor; set it there.")
                self._inflow_states(inflow, self._ends)

    @cached_property
    def rate_parameters(self) -> tuple[str, ...]:
        """The others only decide initial values."""
        import casadi  # here, so that commands which need no symbols start fast

        system = self.model.system
        y, p = casadi.SX.sym("y", len(system.species)), casadi.SX.sym("p", len(self._parameters))
        used = casadi.which_depends(system.symbolic_rhs(casadi.SX(0), y, p), p, 1, False)
        return tuple(name for name, is_used in zip(self._parameters, used, strict=True) if is_used)

    @cached_property
    def varied(self) -> tuple[str, ...]:
        """The names of the columns of `Cells.values`."""
        names = set(self.table.states.parameters if self.table.states else ())
        if box := self._box:
            # From a corner along each edge, as two conditions could cancel on the diagonal.
            corners = np.where(np.eye(len(box.low) + 1, len(box.low)), box.high, box.low)
            spread = np.ptp(self.model.starts(box.names, corners)[1], axis=0)
            names |= {name for name, own in zip(self._parameters, spread, strict=True) if own}
        return tuple(name for name in self.rate_parameters if name in names) if names else ()

    @property
    def reactor(self) -> StirredReactor | None:
        if not (stirred := self.table.stirred):
            return None
        conserved, steps = Conserved(self.model.system), self.table.usual_steps
        # Methods get the feed, and the user's file also holds the scored cells.
        states = self.table.states and self.table.states.model_copy(update={"file": ""})
        blind = replace(self, table=self.table.model_copy(update={"states": states}))
        return StirredReactor(stirred, conserved, self.table.dt, steps, self._box, blind.feed)

    @property
    def inflow_peak(self) -> np.ndarray:
        states = [self._inflow_states(own, self._ends) for own in self._inflows or [Inflow()]]
        return np.abs(states).max(axis=(0, 1))

    def feed(self, conditions: np.ndarray) -> Feed:
        """For rows of the conditions that vary."""
        model, conserved = self.model, Conserved(self.model.system)
        parameters = model.starts(list(self.table.vary), conditions)[1]
        inflows = np.stack([self._inflow_states(own, conditions) for own in self._inflows], axis=1)
        shares = [inflow.share for inflow in self._inflows]
        means = (np.average(y, 1, shares) for y in (conserved.mixable(inflows), inflows))
        start = np.array(list(map(self._reacted, conserved.states_of(*means), parameters)))
        return Feed(inflows, start, parameters[:, list(map(self._parameters.index, self.varied))])

    def _reacted(self, state: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        assert self.table.stirred is not None
        if gas := Conserved(self.model.system).gas:
            own = dict(zip(self._parameters, parameters, strict=True))
            return gas.with_parameters(own).equilibrium(state)
        end = np.array([self.model.t_start + LONG_AFTER * self.table.stirred.residence])
        atol = np.full(len(state), START_RTOL * START_FLOOR * (np.abs(state).max() or 1))
        solve = RodasBatches(self.model, end, START_RTOL, atol)
        try:
            return solve(state[None], parameters[None])[0, 0]
        except SolverError as error:
            raise InputError(f"stirred: the mixed inflows have no solution: {error}.") from None

    def _inflow_states(self, inflow: Inflow, conditions: np.ndarray) -> np.ndarray:
        given = dict(zip(self.table.vary, conditions.T, strict=True)) | inflow.conditions
        values = np.empty((len(conditions), len(given)))
        for column, value in enumerate(given.values()):
            values[:, column] = value
        states, gas = self.model.starts(list(given), values)[0], Conserved(self.model.system).gas
        if not gas and (inflow.temperature or inflow.mole_fractions):
            raise InputError("temperature and mole_fractions are a gas's; use conditions = {...}.")
        if inflow.temperature:
            states[:, 0] = inflow.temperature
        if gas and inflow.mole_fractions:
            states[:, 1:] = mass_fractions_of(gas.gas, inflow.mole_fractions)
        return states

    @property
    def _inflows(self) -> list[Inflow]:
        return (self.table.stirred.inflows or [Inflow()]) if self.table.stirred else []

    @property
    def _box(self) -> Box | None:
        return Box.of(self.table.vary) if self.table.vary else None

    @property
    def _ends(self) -> np.ndarray:
        """The lowest and the highest conditions, as two rows."""
        return np.reshape([own.range for own in self.table.vary.values()], (-1, 2)).T

    @property
    def _parameters(self) -> tuple[str, ...]:
        return self.model.system.parameter_names
