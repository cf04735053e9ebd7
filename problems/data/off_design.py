"""Each kind of flow under conditions that no method is trained for, and that none can reach."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from problems.flows.flame import Burners, Flame, Start
from problems.flows.flow import Comparison, Extent, Flow
from problems.flows.mixing_layer import MixingLayer
from problems.flows.parcels import Parcels
from problems.flows.premixed import PremixedFlame

#: How far a condition lies beyond its range, as a share of its value; the share of the heat that
#: is lost in a time scale; and the share of burnt gas in a diluted stream.
BEYOND, HEAT_LOSS, DILUTION = 0.1, 0.02, 0.1
FLAMES = ("below the range", "above the range", "with heat loss", "diluted")
#: Burnt gas for that has cooled to this temperature in equilibrium, and so holds no radicals.
QUENCHED = 1000.0
#: How far a parcel's condition lies beyond its range, as a share of that range, and how many times
#: as much of everything polluted air holds.
FURTHER, POLLUTION = 0.25, 2.0


@dataclass(frozen=True)
class OffDesignFlames(Flame):
    """The `FLAMES`. It stands before a kind of flame among the bases of a class."""

    #: What methods are trained for.
    design: Flame = field(kw_only=True)
    judged_off_design = ("temperature_worst",)

    @cached_property
    def steps(self) -> int:
        return self.design.steps

    def extent(self, part: str, count: int) -> Extent:
        return super().extent(part, count)._replace(reactors=len(FLAMES))

    def scores(self, comparison: Comparison) -> dict[str, Any]:
        """Without speeds, as a flame may have gone out."""
        return Flame.scores(self, comparison)

    @property
    def _names(self) -> tuple[str, ...]:
        """Where nothing varies, they have another phi or else temperature."""
        return super()._names or ("phi" if "phi" in self._gas.parameter_names else "temperature",)

    def _conditions(
        self, random: np.random.Generator, reactors: int, to_the_edges: bool
    ) -> np.ndarray:
        ends = self.ends if self.box else self._middle
        return np.vstack([ends[0] * (1 - BEYOND), ends[-1] * (1 + BEYOND), *[self._middle] * 2])

    def _prepared(self, burners: Burners) -> tuple[Burners, Start]:
        streams, row = burners.streams, FLAMES.index("diluted")
        mixed = streams[row].mean(axis=0)
        burnt = self.conserved.equilibrium(mixed, burners.parameters[row], QUENCHED)
        streams[row, 0, 1:] += DILUTION * (burnt[1:] - streams[row, 0, 1:])
        start = self._start(burners)
        loss = (np.array(FLAMES) == "with heat loss") * HEAT_LOSS / start.time_scale
        return replace(burners, heat_loss=burners.heat_loss + loss), start

    def _titles(self, comparison: Comparison) -> list[str]:
        return list(map(", ".join, zip(FLAMES, super()._titles(comparison), strict=True)))


class OffDesignPremixed(OffDesignFlames, PremixedFlame):
    pass


class OffDesignLayer(OffDesignFlames, MixingLayer):
    pass


@dataclass(frozen=True)
class OffDesignParcels(Parcels):
    """In turn, a parcel has one condition below its range, one above it, or polluted air."""

    design: Parcels = field(kw_only=True)
    judged_off_design = ("parcel_worst",)

    def extent(self, part: str, count: int) -> Extent:
        extent = super().extent(part, count)
        return extent._replace(particles=max(extent.particles, self._kinds))

    @property
    def _kinds(self) -> int:
        return 1 + 2 * len(self._names)

    def _conditions(
        self, random: np.random.Generator, reactors: int, to_the_edges: bool
    ) -> np.ndarray:
        conditions = super()._conditions(random, reactors, to_the_edges)
        if self.box:
            # By ratios where they can be taken, so that no amount or rate passes zero.
            is_log = self.box.low > 0
            beyond = replace(self.box, is_log=is_log).at(np.array([[-FURTHER], [1 + FURTHER]]))
            beyond[0, self.box.low == 0] = 0
            for kind, (side, column) in enumerate(np.ndindex(beyond.shape), 1):
                conditions[kind :: self._kinds, column] = beyond[side, column]
        return conditions

    def _air(self, conditions: np.ndarray) -> list[np.ndarray]:
        air, model = super()._air(conditions), self.model
        grows = ~np.isin(model.species, [*model.fixed, model.temperature or ""])
        for states in () if self.conserved.gas else air:  # mass fractions cannot all grow
            states[:: self._kinds, grows] *= POLLUTION
        return air


#: For a kind of flow, its subclass that takes the same fields and `design`.
OFF_DESIGN: dict[type[Flow], Callable[..., Flow]] = {
    PremixedFlame: OffDesignPremixed,
    MixingLayer: OffDesignLayer,
    Parcels: OffDesignParcels,
}


def off_design(flow: Flow) -> Flow | None:
    if not (kind := OFF_DESIGN.get(type(flow))):
        return None
    return kind(**{f.name: getattr(flow, f.name) for f in fields(flow) if f.init}, design=flow)
