"""Each kind of flow under conditions that no method is trained for, and that none can reach."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from problems.flows.flame import Burners, Flame, Start
from problems.flows.flow import Comparison, Extent, Flow
from problems.flows.mixing_layer import MixingLayer
from problems.flows.premixed import PremixedFlame

#: How far a condition lies beyond its range, as a share of its value; the share of the heat that
#: is lost in a time scale; and the share of burnt gas in a diluted stream.
BEYOND, HEAT_LOSS, DILUTION = 0.1, 0.02, 0.1
FLAMES = ("below the range", "above the range", "with heat loss", "diluted")
#: Burnt gas for that has cooled to this temperature in equilibrium, and so holds no radicals.
QUENCHED = 1000.0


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


#: For a kind of flow, its subclass that takes the same fields and `design`.
OFF_DESIGN: dict[type[Flow], Callable[..., Flow]] = {
    PremixedFlame: OffDesignPremixed,
    MixingLayer: OffDesignLayer,
}


def off_design(flow: Flow) -> Flow | None:
    if not (kind := OFF_DESIGN.get(type(flow))):
        return None
    return kind(**{f.name: getattr(flow, f.name) for f in fields(flow) if f.init}, design=flow)
