"""Mixture-averaged diffusion of species and heat, along rows of cells that have equal masses."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyfit, polyvander
from scipy.linalg.lapack import dpttrf, dpttrs

from problems.errors import InputError
from problems.kinetics.gas.phases import cantera_errors, open_gas
from problems.kinetics.gas.thermo import GAS_CONSTANT
from problems.kinetics.reactor import Reactor

#: Cantera's coefficients at these temperatures are fitted by polynomials in log T.
FITTED, DEGREE = np.geomspace(250, 3500, 12), 3
#: Added to each mole fraction, as a pure gas has no coefficient of its own.
TRACE = 1e-12
#: They start from the mean temperature of a step, which is near.
NEWTON_STEPS = 2
GAMMA = 1 - 0.5**0.5


def require_transport_data(gas: Reactor) -> None:
    species = open_gas(gas.gas).species()
    if missing := [one.name for one in species if one.transport is None]:
        which = "" if len(missing) == len(species) else f" for {', '.join(missing):.200}"
        raise InputError(
            f"{gas.gas.mechanism} has no transport data{which}; add them. "
            'A Chemkin mechanism takes their file under [cantera], as transport = "tran.dat".'
        )


@dataclass(frozen=True)
class Diffusion:
    """States have the shape (rows, cells, species), and the ends of a row are closed.

    Along the mass per area, a flux is the density times its usual coefficient times the slope.
    """

    gas: Reactor
    #: Polynomials for each species' conductivity over T^0.5, and for each pair's T^1.5 / (p D).
    conductivities: np.ndarray
    resistances: np.ndarray

    @classmethod
    def of(cls, gas: Reactor) -> "Diffusion":
        count, conductivities, resistances = len(gas.weights), [], []
        with cantera_errors() as cantera:
            species = open_gas(gas.gas).species()
            mixture = cantera.Solution(
                thermo="ideal-gas", species=species, transport_model="mixture-averaged"
            )
        fits = [mixture.get_thermal_conductivity_polynomial(k) for k in range(count)]
        for temperature in FITTED:
            mixture.TP = temperature, 1.0
            conductivities.append(np.array(fits) @ np.log(temperature) ** np.arange(len(fits[0])))
            pairs = temperature**1.5 / mixture.binary_diff_coeffs * (1 - np.eye(count))
            resistances.append(pairs.ravel())
        at = _logarithm(FITTED)
        return cls(gas, polyfit(at, conductivities, DEGREE), polyfit(at, resistances, DEGREE))

    def __call__(
        self,
        states: np.ndarray,
        pressure: np.ndarray,
        mass: np.ndarray,
        dt: np.ndarray,
        cooling: np.ndarray,
    ) -> np.ndarray:
        """An implicit step gives the fluxes, which then move species and enthalpy without loss.

        `pressure`, a cell's `mass` per area, and `dt` have a value per row. `cooling` is the heat
        that each cell loses besides, in kelvin.
        """
        gas, fractions = self.gas, states[..., 1:]
        enthalpy, capacity = self._enthalpy_and_capacity(states)
        weight = 1 / (fractions @ (1 / gas.weights))
        faces = (states[:, 1:] + states[:, :-1]) / 2
        conductances = self._conductances(faces, pressure) * (dt / mass**2)[:, None, None]
        # Heat flows down the slope of T, and a species down that of its mole fraction.
        capacities = np.empty_like(states)
        capacities[..., 0], capacities[..., 1:] = capacity, 1 / weight[..., None]
        amounts = states.copy()
        amounts[..., 0] *= capacity
        potentials = _mean_potentials(capacities, conductances, amounts)
        fluxes = conductances * (potentials[:, :-1] - potentials[:, 1:])
        # No mass moves in all, and each species takes its enthalpy along.
        fluxes[..., 1:] -= faces[..., 1:] * fluxes[..., 1:].sum(axis=-1, keepdims=True)
        faces[..., 1:] = fluxes[..., 1:]
        fluxes[..., 0] += gas.energy(faces)
        amounts[..., 0] = enthalpy - capacity * cooling
        amounts[:, :-1] -= fluxes
        amounts[:, 1:] += fluxes
        enthalpy, amounts[..., 0] = amounts[..., 0].copy(), potentials[..., 0]
        amounts.clip(min=0, out=amounts)
        amounts[..., 0] = gas.temperature(enthalpy, amounts, NEWTON_STEPS)
        return amounts

    def of_heat(self, states: np.ndarray, pressure: np.ndarray) -> np.ndarray:
        """Each cell's thermal diffusivity along the mass per area, in kg² / (m⁴ s)."""
        return self._conductances(states, pressure)[..., 0] / self._enthalpy_and_capacity(states)[1]

    def density(self, states: np.ndarray, pressure: np.ndarray) -> np.ndarray:
        moles = states[..., 1:] @ (1 / self.gas.weights)
        return pressure[:, None] / (GAS_CONSTANT * states[..., 0] * moles)

    def _enthalpy_and_capacity(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        warmer, enthalpy = states.copy(), self.gas.energy(states)
        warmer[..., 0] += 1
        return enthalpy, self.gas.energy(warmer) - enthalpy

    def _conductances(self, states: np.ndarray, pressure: np.ndarray) -> np.ndarray:
        """For heat and for each species, by the mixing rules that Cantera documents."""
        weights, density = self.gas.weights, self.density(states, pressure).reshape(-1, 1)
        cells = states.reshape(-1, states.shape[-1])
        temperature, moles = cells[:, :1], cells[:, 1:].clip(min=0) / weights + TRACE
        moles /= moles.sum(axis=1, keepdims=True)
        powers = polyvander(_logarithm(cells[:, 0].clip(*FITTED[[0, -1]])), DEGREE)
        pure = powers @ self.conductivities
        means = (moles * pure).sum(axis=1) + 1 / (moles / pure).sum(axis=1)
        terms = (powers[:, :, None] * moles[:, None]).reshape(len(cells), -1)
        resistance = terms @ self.resistances.reshape(-1, len(weights))
        others = 1 - moles * weights / (moles @ weights)[:, None]
        # The density over the pressure and the mean weight is 1 / (R T).
        found = np.column_stack([means / 2, others / (GAS_CONSTANT * resistance)])
        return (found * (density * np.sqrt(temperature))).reshape(states.shape)


def _logarithm(temperature: np.ndarray) -> np.ndarray:
    return np.log(temperature / 1000)


def _mean_potentials(
    capacities: np.ndarray, conductances: np.ndarray, amounts: np.ndarray
) -> np.ndarray:
    """Over a step, by Alexander's (1977) two stages, with one tridiagonal system for all columns.

    Euler's method would slow a hydrogen flame by 3% at 1 µs, and the trapezoidal rule may ring.
    """
    links = np.zeros_like(amounts)
    links[:, :-1] = GAMMA * conductances
    parts = capacities, links, amounts
    capacity, link, amount = (part.swapaxes(1, 2).ravel() for part in parts)
    factors = dpttrf(capacity + link + np.roll(link, 1), -link[:-1])[:2]
    first = dpttrs(*factors, amount)[0]
    second = dpttrs(*factors, amount + (1 / GAMMA - 1) * (capacity * first - amount))[0]
    mean = first + GAMMA * (second - first)
    return mean.reshape(len(amounts), amounts.shape[2], -1).swapaxes(1, 2)
