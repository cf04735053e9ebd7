"""Checks that the values in a file of cells fit the gas, and makes states of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from problems.errors import InputError
from problems.kinetics.gas.thermo import GAS_CONSTANT
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model
from problems.readers.flow_cells import fractions
from problems.readers.flow_cells.columns import DENSITY, PRESSURE, SI_UNITS
from problems.readers.tables.headers import Heading
from problems.schema.definition import Definition

#: By how much the fractions may miss 1, and a pressure that of the density beside it.
SUM_SLACK, GAS_LAW_SLACK = 1e-2, 5e-2
#: In K. Beyond these a temperature is in another unit, unless the problem's own is near.
COLDEST, HOTTEST = 150.0, 6000.0
#: A pressure without a unit may be so many times the problem's, or that much lower. The factor to
#: the nearest other unit, the millibar, is 100.
FAR = 50.0
#: In Pa. With a unit, only a pressure below this is far, as one over the atmosphere's would be.
LOWEST_STATED = 100.0
#: Two mixtures are the same if their elements' mass fractions differ by less than this.
SAME_MIXTURE = 2e-3

#: By name.
Columns = dict[str, np.ndarray]


class GasCells:
    """Of one file. Its columns come in SI units, with the fractions as the file has them."""

    def __init__(self, model: Model, definition: Definition, headings: Sequence[Heading]) -> None:
        assert isinstance(model.system, Reactor)
        self.gas, self.initial, self.species = model.system, model.initial, model.species[1:]
        units = {heading.name: heading.unit for heading in headings}
        bases = (fractions.of_unit(units.get(name, ""), "").basis for name in self.species)
        self.basis = max(bases)
        #: The lowest and the highest so far, of the columns that have no unit.
        self.ranges = {name: [np.inf, -np.inf] for name in SI_UNITS if units.get(name) == ""}
        self.totals = np.zeros(len(self.species))
        vary = definition.step.vary if definition.step else {}
        usual = self.gas.parameter_values[self.gas.parameter_names.index(PRESSURE)]
        self.pressures = [usual, *(vary[PRESSURE].range if PRESSURE in vary else ())]

    def faults(self, columns: Columns) -> Iterator[tuple[np.ndarray, str]]:
        fix = "Give the absolute value, with its unit in the heading, as in"
        temperature, usual = columns["T"], self.initial[0]
        is_far = (temperature < min(COLDEST, usual / 2)) | (temperature > max(HOTTEST, 2 * usual))
        value = temperature[is_far.argmax()]
        yield is_far, f"T = {value:g} K is far from the problem's, {usual:g} K. {fix} T (°C)."
        is_off = np.abs(self._fractions(columns).sum(axis=1) - 1) > SUM_SLACK
        yield is_off, f"the {self.basis or 'mass'} fractions do not add up to 1."
        if not (given := [name for name in (PRESSURE, DENSITY) if name in columns]):
            return
        ratio = self._pressure_per_density(temperature, self._mass_fractions(columns))
        pressure = columns[PRESSURE] if PRESSURE in columns else columns[DENSITY] * ratio
        low, high = min(self.pressures) / FAR, max(self.pressures) * FAR
        if given[0] not in self.ranges:
            low, high = min(low, LOWEST_STATED), np.inf
        is_far = (pressure < low) | (pressure > high)
        whose, example = ("", "p (kPa)") if PRESSURE in columns else ("its density's ", "rho (g/L)")
        value = f"{whose}{pressure[is_far.argmax()]:g} Pa"
        usual = self.pressures[0]
        yield is_far, f"{value} is far from the problem's pressure, {usual:g} Pa. {fix} {example}."
        if len(given) == 2:
            is_off = np.abs(columns[DENSITY] * ratio / pressure - 1) > GAS_LAW_SLACK
            yield (
                is_off,
                "its pressure, density, T and fractions fit no ideal gas; check each unit.",
            )

    def converted(self, columns: Columns) -> Columns:
        """With mass fractions that add up to 1, and whichever of pressure and density is held."""
        for name, (low, high) in self.ranges.items():
            self.ranges[name] = [min(low, columns[name].min()), max(high, columns[name].max())]
        masses = self._mass_fractions(columns)
        self.totals += masses.sum(axis=0)
        if not self.basis:
            self._require_by_mass(masses)
        columns |= dict(zip(self.species, masses.T, strict=True))
        if self.gas.held not in columns and columns.keys() & {PRESSURE, DENSITY}:
            ratio = self._pressure_per_density(columns["T"], masses)
            columns[self.gas.held] = (
                columns[DENSITY] * ratio if DENSITY in columns else columns[PRESSURE] / ratio
            )
        return columns

    def assumptions(self) -> str:
        """For a note, as degrees Celsius or species in another order would fit the gas too."""
        said = [
            f"{name} runs from {low:.6g} to {high:.6g}, and is taken as {SI_UNITS[name]}."
            for name, (low, high) in self.ranges.items()
            if low <= high
        ]
        found, usual = (self.species[y.argmax()] for y in (self.totals, self.initial[1:]))
        if found != usual and self.totals.any():
            said.append(f"Its main species is {found}, and the problem's is {usual}.")
        return " ".join(said)

    def _fractions(self, columns: Columns) -> np.ndarray:
        return np.column_stack([columns[name] for name in self.species])

    def _mass_fractions(self, columns: Columns) -> np.ndarray:
        masses = self._fractions(columns) * (self.gas.weights if self.basis == "mole" else 1)
        totals = masses.sum(axis=1, keepdims=True)
        return masses / np.where(np.abs(totals - 1) > 1e-14, totals, 1)

    def _pressure_per_density(self, temperature: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return GAS_CONSTANT * temperature * (masses @ (1 / self.gas.weights))

    def _require_by_mass(self, values: np.ndarray) -> None:
        """Reactions keep the elements, so these show which reading is the problem's mixture."""

        def is_the_mixture(masses: np.ndarray) -> np.ndarray:
            changes = masses / masses.sum(axis=1, keepdims=True) - self.initial[1:]
            return np.abs(changes @ self.gas.elements.T).max(axis=1) < SAME_MIXTURE

        if np.mean(is_the_mixture(values * self.gas.weights) & ~is_the_mixture(values)) > 0.5:
            raise InputError(
                "its species are the problem's mixture only if they are mole fractions. Head them "
                "as in X_H2 if they are, and else as in Y_H2; in a .npz file, name them X or Y."
            )
