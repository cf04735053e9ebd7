"""Rates between a low-pressure and a high-pressure limit: falloff, and chemical activation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from problems.kinetics.gas.arrays import column, floored_log
from problems.kinetics.gas.rate_law import Arrhenius, RateLaw, State
from problems.kinetics.gas.thermo import GAS_CONSTANT, Temperature

PER_DECADE = 1 / math.log(10)


@dataclass(frozen=True)
class Lindemann(RateLaw):
    """The others multiply this by a broadening factor."""

    #: The high-pressure constant; the low-pressure one for a chemically activated reaction.
    limits: Arrhenius
    is_activated: Any
    #: The reduced pressure, per Pa of colliders.
    reduction: Arrhenius
    #: The broadening's coefficients, a column each.
    shape: list[Any]

    @classmethod
    def of(cls, rates: Sequence[Any]) -> Self:
        low = Arrhenius.of([rate.low_rate for rate in rates])
        high = Arrhenius.of([rate.high_rate for rate in rates])
        limits = Arrhenius.of(
            [r.low_rate if r.chemically_activated else r.high_rate for r in rates]
        )
        runs = high.factors != 0
        ratios = np.divide(low.factors, high.factors, out=np.zeros(runs.shape), where=runs)
        return cls(
            Arrhenius(limits.factors * runs, limits.exponents),
            column(rate.chemically_activated for rate in rates),
            Arrhenius(ratios / GAS_CONSTANT, low.exponents - high.exponents - [1, 0]),
            list(map(column, zip(*(cls._shape(*r.falloff_coeffs) for r in rates), strict=True))),
        )

    def constants(self, xp: Any, state: State) -> Any:
        reduced = self.reduction.constants(xp, state) * state.pressure
        shares = (self.is_activated + (1 - self.is_activated) * reduced) / (1 + reduced)
        return self.limits.constants(xp, state) * shares * self._broadening(xp, state.t, reduced)

    @staticmethod
    def _shape(*listed: float) -> Sequence[float]:
        return listed

    def _broadening(self, xp: Any, t: Temperature, reduced: Any) -> Any:
        return 1.0


class Troe(Lindemann):
    @staticmethod
    def _shape(*listed: float) -> Sequence[float]:
        a, t3, t1, t2 = [*listed, 0.0][:4]
        return [a, *map(_decay_rate, (t3, t1)), t2, float(t2 != 0)]

    def _broadening(self, xp: Any, t: Temperature, reduced: Any) -> Any:
        log_centre = floored_log(xp, self._centre(xp, t))
        decades = log_centre * PER_DECADE
        shifted = floored_log(xp, reduced) * PER_DECADE - 0.4 - 0.67 * decades
        ratio = shifted / (0.75 - 1.27 * decades - 0.14 * shifted)
        return xp.exp(log_centre / (1 + ratio * ratio))

    def _centre(self, xp: Any, t: Temperature) -> Any:
        a, by_t3, by_t1, t2, has_t2 = self.shape
        decays = (1 - a) * xp.exp(-by_t3 * t.value) + a * xp.exp(-by_t1 * t.value)
        return decays + has_t2 * xp.exp(-t2 * t.inverse)


class Tsang(Troe):
    @staticmethod
    def _shape(*listed: float) -> Sequence[float]:
        return [*listed, 0.0][:2]

    def _centre(self, xp: Any, t: Temperature) -> Any:
        a, b = self.shape
        return a + b * t.value


class Sri(Lindemann):
    @staticmethod
    def _shape(*listed: float) -> Sequence[float]:
        a, b, c, d, e = [*listed, 1.0, 0.0][:5]
        return [a, b, _decay_rate(c), d, e]

    def _broadening(self, xp: Any, t: Temperature, reduced: Any) -> Any:
        a, b, by_c, d, e = self.shape
        log_base = floored_log(xp, a * xp.exp(-b * t.inverse) + xp.exp(-by_c * t.value))
        decades = floored_log(xp, reduced) * PER_DECADE
        return d * xp.exp(log_base / (1 + decades * decades) + e * t.log)


def _decay_rate(temperature: float) -> float:
    """For a temperature of zero the term is gone."""
    return 1 / temperature if temperature else 1000.0
