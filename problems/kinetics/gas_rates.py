"""The rates of an ideal gas at constant pressure, written once for NumPy, torch and CasADi.

Each quantity has a column per state. `xp` is NumPy, torch or `Symbols`.
"""

import math
from functools import reduce
from operator import mul
from typing import Any

from problems.kinetics.gas_coefficients import Coefficients

GAS_CONSTANT = 8314.46261815324
#: Cantera's floor under a logarithm.
TINY = 1e-300


class Symbols:
    """CasADi, under NumPy's names."""

    def __init__(self, with_few_exponentials: bool = False) -> None:
        import casadi  # here, so that commands which need no symbols start fast

        self.exp, self.log, self.where = casadi.exp, casadi.log, casadi.if_else
        self.concat, self.ones_like = casadi.vcat, lambda x: 1.0
        self.sum = lambda x, axis: casadi.sum1(x)
        #: One per species, and not per reaction. In a very cold gas their products overflow.
        self.with_few_exponentials = with_few_exponentials


def gas_density(xp: Any, c: Coefficients, y: Any, pressure: Any) -> Any:
    return pressure / (GAS_CONSTANT * y[:1] * xp.sum(y[1:] / c.weights, 0))


def gas_rates(
    xp: Any, c: Coefficients, y: Any, pressure: Any, multipliers: Any, density: Any
) -> Any:
    temperature, moles, count = y[:1], y[1:] / c.weights, c.weights.shape[0]
    concentrations = moles * density

    one, square = xp.ones_like(temperature), temperature * temperature
    inverse, log = 1 / temperature, xp.log(temperature)
    powers = xp.concat(
        [one, temperature, square, square * temperature, square * square, inverse, log]
    )
    thermo = xp.where(temperature <= c.middle_temperatures, c.cold @ powers, c.hot @ powers)
    heat_capacity, enthalpy, gibbs = (thermo[i * count : (i + 1) * count] for i in range(3))

    parts = [concentrations, one]
    if len(c.powered_species):
        parts.append(_power(xp, concentrations[c.powered_species], c.powers))
    table = xp.concat(parts)
    forward, reverse = (
        reduce(mul, (table[rows] for rows in side)) for side in (c.forward_rows, c.reverse_rows)
    )
    arrhenius = xp.concat([log, inverse])
    constants = xp.exp(exponents := c.exponents @ arrhenius)
    if getattr(xp, "with_few_exponentials", False):
        reverse_constants = constants * _products(xp, xp.exp(gibbs), c.reversible_changes)
    else:
        reverse_constants = xp.exp(exponents + c.reversible_changes @ gibbs)
    rates = constants * forward - c.is_reversible * reverse_constants * reverse

    # All molecules together are P / RT. Summed instead, they would fill the Jacobian.
    molecules = pressure / GAS_CONSTANT * inverse
    bodies = c.usual_efficiencies * molecules + c.extra_efficiencies @ concentrations
    three_body = bodies.shape[0] - c.falloff_factors.shape[0]
    effects = [c.plain * one, bodies[:three_body, :]]
    if c.falloff_factors.shape[0]:
        reduced = bodies[three_body:] * c.falloff_factors * xp.exp(c.falloff_exponents @ arrhenius)
        effects.append(_falloff(xp, c.troe, temperature, reduced))
    production = c.changes @ (rates * (xp.concat(effects) * (c.factors * multipliers))) / density

    heating = -temperature * xp.sum(enthalpy * production, 0) / xp.sum(heat_capacity * moles, 0)
    return xp.concat([heating, production * c.weights])


def _products(xp: Symbols, bases: Any, exponents: Any) -> Any:
    """For each row of exponents, the product of the bases to those powers."""
    above, below, products = bases.nonzeros(), (1 / bases).nonzeros(), [1.0] * exponents.shape[0]
    for row, column, n in zip(
        *exponents.sparsity().get_triplet(), exponents.nonzeros(), strict=True
    ):
        products[row] = products[row] * (above if n > 0 else below)[column] ** abs(n)
    return xp.concat(products)


def _power(xp: Any, concentrations: Any, orders: Any) -> Any:
    """As in Cantera, an absent species stops the reaction, even if its order is negative."""
    is_present = concentrations > 0
    return xp.where(is_present, concentrations, 1.0) ** orders * is_present


def _log10(xp: Any, values: Any) -> Any:
    return xp.log(xp.where(values > TINY, values, TINY)) * (1 / math.log(10))


def _falloff(xp: Any, troe: Any, temperature: Any, reduced_pressure: Any) -> Any:
    """The share of the high-pressure constant."""
    a, by_t3, by_t1, t2, has_t2 = troe
    centre = (1 - a) * xp.exp(-by_t3 * temperature) + a * xp.exp(-by_t1 * temperature)
    log_centre = _log10(xp, centre + has_t2 * xp.exp(-t2 / temperature))
    shifted = _log10(xp, reduced_pressure) - 0.4 - 0.67 * log_centre
    ratio = shifted / (0.75 - 1.27 * log_centre - 0.14 * shifted)
    broadening = xp.exp(math.log(10) * log_centre / (1 + ratio * ratio))
    return reduced_pressure / (1 + reduced_pressure) * broadening
