"""An adiabatic, constant-pressure ideal-gas reactor. The state is T and the mass fractions."""

import copy
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from problems.kinetics.gas_coefficients import Coefficients, coefficients
from problems.kinetics.gas_rates import Symbols, gas_density, gas_rates
from problems.kinetics.system import Array, System, laws_conserved_by
from problems.schema.gas import Gas

#: NumPy takes a batch in parts of about this many rates, which stay in the processor's cache.
CHUNK = 30_000
#: Up to this many, CasADi's interpreter is done before NumPy has made its calls.
FEW_RATES = 500


def multiplier_name(position: int) -> str:
    return f"multiplier_{position + 1}"


class Reactor(System):
    depends_on_time = False
    own_solver = "Cantera"
    resolution = 1e-12
    _has_few_exponentials = True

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
        #: Made when first needed, and shared with the copies that have other parameters.
        self._evaluators: dict[tuple[int, ...], Callable[..., np.ndarray]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tensors": {}, "_evaluators": {}}

    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        values: Any = self.parameter_values if parameters is None else parameters
        states = y.reshape(-1, y.shape[-1])
        if not isinstance(y, np.ndarray):
            import torch  # here, so that commands which need no tensors start fast

            columns = _as_columns(torch, torch.as_tensor(values, device=y.device), y)
            return self._rates(torch, self._on(y.device), states.T, columns).T.reshape(y.shape)
        if len(states) * len(self.multiplier_indices) <= FEW_RATES:
            return self._interpreted(y, parameters)
        columns, rates = _as_columns(np, values, y), np.empty_like(states)
        size = max(CHUNK // len(self.multiplier_indices), 1)
        for start in range(0, len(states), size):
            part = slice(start, start + size)
            own = columns if columns.shape[1] == 1 else columns[:, part]
            rates[part] = self._rates(np, self.arrays, states[part].T.copy(), own).T
        return rates.reshape(y.shape)

    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        if isinstance(y, np.ndarray):
            return self.jacobian_among(np.arange(y.shape[-1]), t, y, parameters)
        values: Any = parameters
        if parameters is not None and parameters.ndim > 1:
            values = parameters[..., None, :]
        identity = np.eye(y.shape[-1])
        import torch

        copies = y[..., None, :] + y.new_zeros(identity.shape)
        directions = y.new_tensor(identity).expand_as(copies)
        return torch.func.jvp(lambda x: self.rhs(t, x, values), (copies,), (directions,))[1].mT

    def jacobian_among(
        self, species: np.ndarray, t: Any, y: np.ndarray, parameters: np.ndarray | None = None
    ) -> np.ndarray:
        flat = self._interpreted(y, parameters, tuple(species.tolist()))
        return flat.reshape(*y.shape[:-1], len(species), len(species))

    @cached_property
    def conservation_laws(self) -> np.ndarray:
        laws = laws_conserved_by(self.arrays.changes) / self.arrays.weights.T
        return np.column_stack([np.zeros(len(laws)), laws])

    def symbolic_shared(self, y: Any, parameters: Any) -> list[Any]:
        return [gas_density(Symbols(), _for_symbols(self.gas), y, parameters[self.pressure_index])]

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any, *shared: Any) -> Any:
        xp = Symbols(with_few_exponentials=self._has_few_exponentials)
        return self._rates(xp, _for_symbols(self.gas), y, parameters, *shared)

    def _rates(self, xp: Any, c: Coefficients, y: Any, parameters: Any, density: Any = None) -> Any:
        pressure, multipliers = parameters[self.pressure_index], parameters[self.multiplier_indices]
        density = gas_density(xp, c, y, pressure) if density is None else density
        return gas_rates(xp, c, y, pressure, multipliers, density)

    def _interpreted(
        self, y: np.ndarray, parameters: Any, among: tuple[int, ...] = ()
    ) -> np.ndarray:
        """The rates by CasADi, or their Jacobian `among` some species."""
        if among not in self._evaluators:
            from problems.kinetics.symbolic import Linearised  # here, as CasADi is slow to import

            careful = copy.copy(self)
            careful._has_few_exponentials = False
            symbolic = Linearised(careful)
            self._evaluators[among] = (
                symbolic.numpy_jacobian(among) if among else symbolic.numpy_rates()
            )
        values = self.parameter_values if parameters is None else np.asarray(parameters)
        return self._evaluators[among](y, values)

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


@cache
def _for_symbols(gas: Gas) -> Coefficients:
    import casadi

    def converted(array: np.ndarray) -> Any:
        if array.dtype.kind == "i":
            return array
        if array.ndim == 3:
            return list(map(converted, array))
        matrix = casadi.DM(array) if array.size else casadi.DM(*array.shape)
        return casadi.sparsify(matrix) if array.shape[1] > 1 else matrix

    return Coefficients(**{name: converted(a) for name, a in vars(coefficients(gas)[1]).items()})
