"""From a [step] table to its flow, and to the parameters that differ between cells."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from problems.box import Box
from problems.errors import InputError, located, require_known
from problems.flows.flow import Flow
from problems.flows.forcing import Forcing, held_still
from problems.flows.mixing_layer import MixingLayer
from problems.flows.parcels import Parcels
from problems.flows.premixed import PremixedFlame
from problems.flows.stirred import StirredReactor
from problems.kinetics.assembly import assemble
from problems.kinetics.system import Model
from problems.readers.tables.units import Units
from problems.schema.definition import Definition
from problems.schema.step import StepTable

SECONDS_A_DAY = 86400.0


@dataclass(frozen=True)
class FlowSetup:
    """Its model and its definition have no time in their rates."""

    model: Model
    definition: Definition
    forcing: Forcing
    is_smoke: bool = False

    @classmethod
    def of(cls, model: Model, definition: Definition) -> Self:
        if not model.system.depends_on_time:
            return cls(model, definition, Forcing())
        held, forcing = held_still(definition)
        return cls(replace(model, system=assemble(held).system), held, forcing)

    @property
    def table(self) -> StepTable:
        assert self.definition.step is not None
        return self.definition.step

    def check(self) -> None:
        """Raises `InputError` for what makes no sense in a flow."""
        definition = self.definition
        if self.model.events:
            raise InputError("a cell has no history, so there may be no events; remove them.")
        if self.forcing.names and not self.table.parcels:
            raise InputError(
                "outside parcels, no rate may depend on time; remove it, or use those."
            )
        numbers = {*self.model.species, *self._parameters} - {*self.forcing.names}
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
        from problems.kinetics.symbolic import rate_parameters  # here, as CasADi is slow to import

        return rate_parameters(self.model.system)

    @cached_property
    def varied(self) -> tuple[str, ...]:
        """The names of the columns of `Cells.values`."""
        names = {*self.forcing.names, *(self.table.states.parameters if self.table.states else ())}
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
        if parcels := self.table.parcels:
            return Parcels(parcels, *shared, forcing=self.forcing, day=self._day)
        return StirredReactor(self.table.stirred, *shared) if self.table.stirred else None

    @property
    def inflow_peak(self) -> np.ndarray:
        if not (flow := self.flow):
            return np.abs(self.model.initial)
        states = [flow.states_of(stream, flow.ends) for stream in flow.streams.values()]
        return np.abs(states).max(axis=(0, 1))

    @property
    def _day(self) -> float:
        """In the problem's unit of time, which is the second unless it names another."""
        if self.definition.time_unit not in ("", "s"):
            with suppress(InputError):
                return Units(self.definition).converted([1.0], "t", "day", "parcels")[0]
        return SECONDS_A_DAY

    @property
    def _box(self) -> Box | None:
        return Box.of(self.table.vary) if self.table.vary else None

    @property
    def _parameters(self) -> tuple[str, ...]:
        return self.model.system.parameter_names
