"""An adiabatic, constant-pressure ideal-gas reactor. The state is T and the mass fractions."""

import math
from collections.abc import Mapping
from functools import cached_property, reduce
from operator import mul
from typing import Any

import numpy as np

from problems.kinetics.gas_coefficients import Coefficients, coefficients
from problems.kinetics.system import Array, System, laws_conserved_by
from problems.schema.gas import Gas

GAS_CONSTANT = 8314.46261815324
#: NumPy takes a batch in parts of about this many rates, which stay in the processor's cache.
CHUNK = 30_000
#: The imaginary step that gives a derivative, exact to rounding.
COMPLEX_STEP = 1e-80
#: Cantera's floor under a logarithm.
TINY = 1e-300


def multiplier_name(position: int) -> str:
    return f"multiplier_{position + 1}"


class Reactor(System):
    depends_on_time = False
    own_solver = "Cantera"
    resolution = 1e-12

    def __init__(self, gas: Gas, parameters: Mapping[str, float]) -> None:
        self.gas = gas
        names, self.arrays = coefficients(gas)
        self.species = ("T", *names)
        self.parameter_names = tuple(parameters)
        self.parameter_values = np.array(list(parameters.values()), float)
        row = {name: index for index, name in enumerate(parameters)}
        self.pressure_index = row["pressure"]
        self.multiplier_indices = np.array([row[multiplier_name(p)] for p in self.arrays.positions])
        self._tensors: dict[Any, Coefficients] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tensors": {}}

    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        values: Any = self.parameter_values if parameters is None else parameters
        states = y.reshape(-1, y.shape[-1])
        if not isinstance(y, np.ndarray):
            import torch  # here, so that commands which need no tensors start fast

            columns = _as_columns(torch, torch.as_tensor(values, device=y.device), y)
            return self._rates(torch, self._on(y.device), states.T, columns).T.reshape(y.shape)
        columns, rates = _as_columns(np, values, y), np.empty_like(states)
        size = max(CHUNK // len(self.multiplier_indices), 1)
        for start in range(0, len(states), size):
            part = slice(start, start + size)
            own = columns if columns.shape[1] == 1 else columns[:, part]
            rates[part] = self._rates(np, self.arrays, states[part].T.copy(), own).T
        return rates.reshape(y.shape)

    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        values: Any = parameters
        if parameters is not None and parameters.ndim > 1:
            values = parameters[..., None, :]
        identity = np.eye(y.shape[-1])
        if isinstance(y, np.ndarray):
            stepped = y[..., None, :] + (1j * COMPLEX_STEP) * identity
            return self.rhs(t, stepped, values).imag.mT / COMPLEX_STEP
        import torch

        copies = y[..., None, :] + y.new_zeros(identity.shape)
        directions = y.new_tensor(identity).expand_as(copies)
        return torch.func.jvp(lambda x: self.rhs(t, x, values), (copies,), (directions,))[1].mT

    @cached_property
    def conservation_laws(self) -> np.ndarray:
        laws = laws_conserved_by(self.arrays.changes) / self.arrays.weights.T
        return np.column_stack([np.zeros(len(laws)), laws])

    def _rates(self, xp: Any, c: Coefficients, y: Any, parameters: Any) -> Any:
        """With a column per state. `xp` is NumPy or torch, and NumPy's numbers may be complex."""
        temperature, moles = y[:1], y[1:] / c.weights
        total = moles.sum(0)[None]
        density = parameters[self.pressure_index] / (GAS_CONSTANT * temperature * total)
        concentrations = moles * density

        one, square = xp.ones_like(temperature), temperature * temperature
        inverse, log = 1 / temperature, xp.log(temperature)
        powers = xp.concat(
            [one, temperature, square, square * temperature, square * square, inverse, log]
        )
        cold, hot = c.thermo @ powers
        heat_capacity, enthalpy, gibbs = xp.where(
            temperature.real <= c.middle_temperatures, cold, hot
        )

        arrhenius = xp.concat([log, inverse])
        exponent = c.exponents @ arrhenius
        powered = _power(xp, concentrations[c.powered_species], c.powers)
        table = xp.concat([concentrations, one, powered])
        forward = xp.exp(exponent) * reduce(mul, table[c.forward_rows])
        reverse = xp.exp(exponent + c.reversible_changes @ gibbs) * reduce(
            mul, table[c.reverse_rows]
        )
        rates = (forward - c.is_reversible * reverse) * (
            c.factors * parameters[self.multiplier_indices]
        )

        bodies = c.efficiencies @ concentrations
        plain, three_body = len(rates) - len(bodies), len(bodies) - len(c.falloff_factors)
        reduced = bodies[three_body:] * c.falloff_factors * xp.exp(c.falloff_exponents @ arrhenius)
        effect = xp.concat([bodies[:three_body], _falloff(xp, c.troe, temperature, reduced)])
        production = c.changes @ xp.concat([rates[:plain], rates[plain:] * effect]) / density

        heating = -temperature * (enthalpy * production).sum(0) / (heat_capacity * moles).sum(0)
        return xp.concat([heating, production * c.weights])

    def _on(self, device: Any) -> Coefficients:
        import torch

        if device not in self._tensors:
            arrays = vars(self.arrays).items()
            self._tensors[device] = Coefficients(
                **{n: torch.tensor(a, device=device) for n, a in arrays}
            )
        return self._tensors[device]


def _as_columns(xp: Any, values: Any, y: Any) -> Any:
    """A column of parameters for each state, or one for all."""
    if values.ndim == 1:
        return values[:, None]
    return (
        xp.broadcast_to(values, (*y.shape[:-1], values.shape[-1])).reshape(-1, values.shape[-1]).T
    )


def _positive(xp: Any, values: Any) -> Any:
    return xp.where(values.real > TINY, values, TINY)


def _power(xp: Any, concentrations: Any, orders: Any) -> Any:
    """As in Cantera, an absent species stops the reaction, even if its order is negative."""
    is_present = concentrations.real > 0
    return xp.where(is_present, concentrations, 1.0) ** orders * is_present


def _falloff(xp: Any, troe: Any, temperature: Any, reduced_pressure: Any) -> Any:
    """The share of the high-pressure constant."""
    a, by_t3, by_t1, t2, has_t2 = troe
    centre = (1 - a) * xp.exp(-by_t3 * temperature) + a * xp.exp(-by_t1 * temperature)
    log_centre = xp.log10(_positive(xp, centre + has_t2 * xp.exp(-t2 / temperature)))
    shifted = xp.log10(_positive(xp, reduced_pressure)) - 0.4 - 0.67 * log_centre
    ratio = shifted / (0.75 - 1.27 * log_centre - 0.14 * shifted)
    broadening = xp.exp(math.log(10) * log_centre / (1 + ratio * ratio))
    return reduced_pressure / (1 + reduced_pressure) * broadening
