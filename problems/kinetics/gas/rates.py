"""How fast the temperature and the mass fractions of an adiabatic gas change."""

from functools import reduce
from operator import mul
from typing import Any

from problems.kinetics.gas.coefficients import Coefficients
from problems.kinetics.gas.rate_law import State
from problems.kinetics.gas.thermo import Temperature

#: Cantera too caps the inverse of an equilibrium constant, at 1e300.
LARGEST_EXPONENT = 690.7755278982137


def gas_rates(
    xp: Any, c: Coefficients, y: Any, pressure: Any, density: Any, multipliers: Any
) -> Any:
    t, thermo = Temperature(xp, y[:1]), c.thermo
    moles = y[1:] / thermo.weights
    state = State(t, pressure, moles * density)

    parts = [state.concentrations, t.one]
    if len(c.powered_species):
        parts.append(_power(xp, state.concentrations[c.powered_species], c.powers))
    table = xp.concat(parts)
    forward, reverse = (
        reduce(mul, (table[rows] for rows in side)) for side in (c.forward_rows, c.reverse_rows)
    )
    constants = xp.concat([law.constants(xp, state) for law in c.laws]) * multipliers
    backward = c.is_reversible * _inverse_equilibria(xp, c, t) * reverse
    production = c.changes @ (constants * (forward - backward))

    released = -t.value * xp.sum(thermo.energies(xp, t) * production, 0)
    heating = released / (density * xp.sum(thermo.heat_capacities(xp, t) * moles, 0))
    # Whatever is done to the production is done to each entry of the Jacobian too.
    return xp.concat([heating, production * (thermo.weights / density)])


def _inverse_equilibria(xp: Any, c: Coefficients, t: Temperature) -> Any:
    potentials = c.thermo.potentials(xp, t)
    if c.has_few_exponentials:
        return _products(xp, xp.exp(potentials), c.reversible_changes)
    exponents = c.reversible_changes @ potentials
    return xp.exp(xp.where(exponents < LARGEST_EXPONENT, exponents, LARGEST_EXPONENT))


def _products(xp: Any, bases: Any, exponents: Any) -> Any:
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
