"""Rate constants that are fitted over pressure: PLOG tables, and Chebyshev series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Self

import numpy as np

from problems.kinetics.gas.arrays import adding, column, floored_log, indices
from problems.kinetics.gas.rate_law import Arrhenius, RateLaw, State


@dataclass(frozen=True)
class Plog(RateLaw):
    """log k is linear in log P between a table's levels, and constant outside them."""

    #: The levels with one positive term, whose logarithm needs no exponential.
    log_factors: Any
    exponents: Any
    #: The other levels follow, each a sum of terms.
    terms: Arrhenius
    sums: Any
    #: Each reaction's lowest level, and which of the steps between levels are its own.
    first: Any
    step_sums: Any
    #: Each step's reaction, its two levels, and their log P.
    reactions: Any
    lower: Any
    upper: Any
    starts: Any
    ends: Any

    @classmethod
    def of(cls, rates: Sequence[Any]) -> Self:
        levels = {
            (reaction, math.log(pressure)): [term for _, term in entries]
            for reaction, rate in enumerate(rates)
            for pressure, entries in groupby(rate.rates, itemgetter(0))
        }
        sums = {k: t for k, t in levels.items() if t[1:] or t[0].pre_exponential_factor <= 0}
        singles = {key: terms[0] for key, terms in levels.items() if key not in sums}
        row = {key: index for index, key in enumerate([*singles, *sums])}
        tables = [list(table) for _, table in groupby(levels, itemgetter(0))]
        steps = [pair for table in tables for pair in pairwise(table)]
        single = Arrhenius.of([*singles.values()])
        terms = [t for added in sums.values() for t in added]
        return cls(
            log_factors=np.log(single.factors),
            exponents=single.exponents,
            terms=Arrhenius.of(terms),
            sums=adding([i for i, added in enumerate(sums.values()) for _ in added], len(sums)),
            first=indices(row[table[0]] for table in tables),
            step_sums=adding([low[0] for low, _ in steps], len(rates)),
            reactions=indices(low[0] for low, _ in steps),
            lower=indices(row[low] for low, _ in steps),
            upper=indices(row[high] for _, high in steps),
            starts=column(low[1] for low, _ in steps),
            ends=column(high[1] for _, high in steps),
        )

    def constants(self, xp: Any, state: State) -> Any:
        singles = self.log_factors + self.exponents @ state.t.arrhenius
        levels = xp.concat([singles, floored_log(xp, self.sums @ self.terms.constants(xp, state))])
        x = xp.log(state.pressure)
        x = x if x.shape[0] == 1 else x[self.reactions, :]
        within = (x - self.starts) * (1 / (self.ends - self.starts))
        climbed = xp.where(x < self.ends, xp.where(x < self.starts, 0.0, within), 1.0)
        rises = climbed * (levels[self.upper, :] - levels[self.lower, :])
        return xp.exp(levels[self.first, :] + self.step_sums @ rises)


@dataclass(frozen=True)
class Chebyshev(RateLaw):
    """log k is a series in 1/T and log P. As in Cantera, it also serves outside their ranges."""

    #: The middle of each range, and its half width.
    inverse_temperatures: list[Any]
    log_pressures: list[Any]
    #: A column for each degree in temperature, and within that for each in pressure.
    series: list[list[Any]]

    @classmethod
    def of(cls, rates: Sequence[Any]) -> Self:
        def spanned(ends: np.ndarray) -> list[np.ndarray]:
            return [ends.mean(axis=1, keepdims=True), np.diff(ends) / 2]

        series = np.zeros((*np.max([rate.data.shape for rate in rates], axis=0), len(rates), 1))
        for reaction, rate in enumerate(rates):
            rows, columns = rate.data.shape
            series[:rows, :columns, reaction, 0] = rate.data * math.log(10)
        return cls(
            spanned(1 / np.array([rate.temperature_range for rate in rates])),
            spanned(np.log([rate.pressure_range for rate in rates])),
            list(map(list, series)),
        )

    def constants(self, xp: Any, state: State) -> Any:
        by_t = _chebyshev(state.t.inverse, self.inverse_temperatures, len(self.series))
        by_p = _chebyshev(xp.log(state.pressure), self.log_pressures, len(self.series[0]))
        rows = (sum(a * p for a, p in zip(row, by_p, strict=True)) for row in self.series)
        return xp.exp(sum(row * t for row, t in zip(rows, by_t, strict=True)) * state.t.one)


def _chebyshev(value: Any, span: list[Any], count: int) -> list[Any]:
    middle, half_width = span
    x = (value - middle) * (1 / half_width)
    polynomials = [1.0, x]
    for _ in range(count - 2):
        polynomials.append(2 * x * polynomials[-1] - polynomials[-2])
    return polynomials[:count]
