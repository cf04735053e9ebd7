"""From a [step] table to its flow, and to the parameters that differ between cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.box import Box
from problems.errors import InputError, located, require_known
from problems.flows.flow import Flow
from problems.flows.mixing_layer import MixingLayer
from problems.flows.premixed import PremixedFlame
from problems.flows.stirred import StirredReactor
from problems.kinetics.system import Model
from problems.schema.definition import Definition
from problems.schema.step import StepTable


@dataclass(frozen=True)
class FlowSetup:
    model: Model
    table: StepTable
    is_smoke: bool = False

    def check(self, definition: Definition) -> None:
        """Raises `InputError` for what makes no sense in a flow."""
        if self.model.events:
            raise InputError("a cell has no history, so there may be no events; remove them.")
        if self.model.system.depends_on_time:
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
        if not (flow := self.flow):
            return
        with located(self.table.kind):
            flow.check()
        for label, stream in flow.streams.items():
            with located(f"{self.table.kind}: {label}"):
                require_known("species or numeric parameter", stream.conditions, valid)
                definition.changed(stream.conditions)
                for name in stream.conditions.keys() & self.rate_parameters:
                    raise InputError(f"{name} holds for the whole reactor; set it there.")
                flow.states_of(stream, flow.ends)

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
            names |= {name for name, width in zip(self._parameters, spread, strict=True) if width}
        return tuple(name for name in self.rate_parameters if name in names) if names else ()

    @cached_property
    def flow(self) -> Flow | None:
        """Methods get it, so it knows nothing of the user's file, which holds the scored cells."""
        shared = self.model, self.table.dt, self._box, self.varied, self.is_smoke
        if flame := self.table.flame:
            return (MixingLayer if flame.against else PremixedFlame)(flame, *shared)
        return StirredReactor(self.table.stirred, *shared) if self.table.stirred else None

    @property
    def inflow_peak(self) -> np.ndarray:
        if not (flow := self.flow):
            return np.abs(self.model.initial)
        states = [flow.states_of(stream, flow.ends) for stream in flow.streams.values()]
        return np.abs(states).max(axis=(0, 1))

    @property
    def _box(self) -> Box | None:
        return Box.of(self.table.vary) if self.table.vary else None

    @property
    def _parameters(self) -> tuple[str, ...]:
        return self.model.system.parameter_names
