"""The species' heat capacities and energies, from polynomials in any number of ranges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

GAS_CONSTANT = 8314.46261815324

#: The highest temperature of a range, and its coefficients in the form of NASA-9.
Range = tuple[float, Sequence[float]]


class Temperature:
    """With the functions of it that many formulas need."""

    def __init__(self, xp: Any, value: Any) -> None:
        self.value, self.one = value, xp.ones_like(value)
        self.inverse, self.log = inverse, log = 1 / value, xp.log(value)
        square = value * value
        rising = [self.one, value, square, square * value, square * square]
        self.powers = xp.concat([inverse * inverse, inverse, *rising, log, log * inverse])
        self.arrhenius = xp.concat([log, inverse])


@dataclass(frozen=True)
class Polynomials:
    """In `Temperature.powers`. Each table but the last holds up to its bound."""

    bounds: list[Any]
    tables: list[Any]

    def __call__(self, xp: Any, t: Temperature) -> Any:
        values = self.tables[-1] @ t.powers
        for bound, table in zip(self.bounds[::-1], self.tables[-2::-1], strict=True):
            values = xp.where(t.value <= bound, table @ t.powers, values)
        return values

    def of_mixture(self, xp: Any, moles: Any) -> Callable[[Temperature], Any]:
        """Their sum, weighted by the moles."""
        if xp.name != "casadi":
            return lambda t: xp.sum(self(xp, t) * moles, 0)
        # Of one cell, the species that share their ranges add up to one polynomial.
        bounds = np.hstack([np.zeros(moles.shape), *(bound.full() for bound in self.bounds)])
        distinct, owners = np.unique(bounds, axis=0, return_inverse=True)
        shares = xp.sparsify(xp.DM(np.eye(len(distinct))[:, owners.ravel()])) @ xp.diag(moles)
        added = Polynomials(list(map(xp.DM, distinct.T[1:])), [shares @ t for t in self.tables])
        return lambda t: xp.sum(added(xp, t), 0)


@dataclass(frozen=True)
class Thermo:
    weights: Any
    #: cp/R and h/RT; at constant volume, cv/R and u/RT.
    heat_capacities: Polynomials
    energies: Polynomials
    #: g/RT + log(R T / reference pressure), whose changes give equilibria in concentrations.
    potentials: Polynomials

    @classmethod
    def of(cls, solution: Any, is_constant_volume: bool) -> Self:
        fits = [MODELS[model_of(species)](species.thermo.coeffs) for species in solution.species()]
        count = max(map(len, fits))
        padded = [[*ranges, *ranges[-1:] * (count - len(ranges))] for ranges in fits]
        bounds = np.array([[bound for bound, _ in ranges[:-1]] for ranges in padded])
        a = np.array([[a for _, a in ranges] for ranges in padded]).T
        zero, work = 0 * a[0], float(is_constant_volume)
        shift = np.log(GAS_CONSTANT / solution.reference_pressure)

        def polynomials(*terms: np.ndarray) -> Polynomials:
            return Polynomials(list(bounds.T[:, :, None]), list(np.stack(terms, axis=-1)))

        enthalpy = [a[3] / 2, a[4] / 3, a[5] / 4, a[6] / 5]
        gibbs = [-a[3] / 2, -a[4] / 6, -a[5] / 12, -a[6] / 20]
        return cls(
            solution.molecular_weights[:, None],
            polynomials(a[0], a[1], a[2] - work, *a[3:7], zero, zero),
            polynomials(-a[0], a[7], a[2] - work, *enthalpy, zero, a[1]),
            polynomials(-a[0] / 2, a[7] + a[1], a[2] - a[8] + shift, *gibbs, 1 - a[2], a[1]),
        )

    def gas_constant(self, xp: Any, y: Any) -> Any:
        """Per kg of the mixture."""
        return GAS_CONSTANT * xp.sum(y[1:] / self.weights, 0)

    def energy(self, xp: Any, y: Any) -> Any:
        energies = self.energies.of_mixture(xp, y[1:] / self.weights)
        return GAS_CONSTANT * y[:1] * energies(Temperature(xp, y[:1]))

    def temperature(self, xp: Any, y: Any, energy: Any, steps: int) -> Any:
        """By Newton's method, from the temperature in `y`."""
        value, moles = y[:1], y[1:] / self.weights
        energies, capacities = (
            p.of_mixture(xp, moles) for p in (self.energies, self.heat_capacities)
        )
        for _ in range(steps):
            t = Temperature(xp, value)
            value = value - (value * energies(t) - energy / GAS_CONSTANT) / capacities(t)
        return value


def model_of(species: Any) -> str:
    return species.thermo.input_data["model"]


def _nasa_7(listed: np.ndarray) -> list[Range]:
    return [(listed[0], [0, 0, *listed[8:]]), (np.inf, [0, 0, *listed[1:8]])]


def _nasa_9(listed: np.ndarray) -> list[Range]:
    """Here, unlike in NASA-7, Cantera gives a bound to the range above it."""
    return [(np.nextafter(row[1], 0), list(row[2:])) for row in listed[1:].reshape(-1, 11)]


def _constant_heat_capacity(listed: np.ndarray) -> list[Range]:
    at, (enthalpy, entropy, cp) = listed[0], listed[1:] / GAS_CONSTANT
    return [(np.inf, [0, 0, cp, 0, 0, 0, 0, enthalpy - cp * at, entropy - cp * np.log(at)])]


#: By Cantera's name, from its list of coefficients.
MODELS: dict[str, Callable[[np.ndarray], list[Range]]] = {
    "NASA7": _nasa_7,
    "NASA9": _nasa_9,
    "constant-cp": _constant_heat_capacity,
}
