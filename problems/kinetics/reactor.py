"""An adiabatic ideal-gas reactor, at constant pressure or volume.

The state is T and the mass fractions.
"""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from problems.formulas.libraries import library, library_of
from problems.kinetics.gas.arrays import for_numpy, for_symbols, for_torch
from problems.kinetics.gas.coefficients import Coefficients, coefficients
from problems.kinetics.gas.rates import gas_rates
from problems.kinetics.gas.writing import skeleton_yaml, species_by_reaction
from problems.kinetics.system import Array, System, laws_conserved_by
from problems.schema.gas import Gas

if TYPE_CHECKING:
    from problems.kinetics.symbolic import Linearised

#: NumPy takes a batch in parts of about this many rates, which stay in the processor's cache.
CHUNK = 30_000
#: Up to this many, CasADi's interpreter is done before NumPy has made its calls.
FEW_RATES = 500
#: Of Newton's method, to find a temperature from thousands of kelvin away.
NEWTON_STEPS = 6


def multiplier_names(gas: Gas) -> list[str]:
    """Of Cantera's reactions, numbered as in the user's file."""
    is_new = ~np.isin(np.arange(len(coefficients(gas).positions)), gas.reverses)
    return [f"multiplier_{number}" for number in is_new.cumsum()]


class Reactor(System):
    depends_on_time = False
    own_solver = "Cantera"
    resolution = 1e-12
    _has_few_exponentials = True

    def __init__(
        self, gas: Gas, parameters: Mapping[str, float], multipliers: Sequence[str] = ()
    ) -> None:
        """`multipliers` name the parameter of each reaction, if they are not numbered as usual."""
        self.gas = gas
        self._arrays = arrays = for_numpy(coefficients(gas))
        self.species = ("T", *arrays.species)
        #: The molar masses, and each element's share of each species' mass; neither has T.
        self.weights, self.elements = arrays.thermo.weights[:, 0], arrays.elements
        self.element_names = arrays.element_names
        self.parameter_names = tuple(parameters)
        self.parameter_values = np.array(list(parameters.values()), float)
        row = {name: index for index, name in enumerate(parameters)}
        #: The parameter that stays constant. The other one of the two follows from the state.
        self.held = "density" if gas.is_constant_volume else "pressure"
        self.held_index = row[self.held]
        #: In the order of Cantera's reactions.
        self.multiplier_indices = np.array([row[n] for n in multipliers or multiplier_names(gas)])
        self._multiplier_rows = self.multiplier_indices[arrays.positions]
        self._tensors: dict[Any, Coefficients] = {}
        #: Made when first needed, and shared with the copies that have other parameters.
        self._evaluators: dict[tuple[int, ...], Callable[..., np.ndarray]] = {}
        self._traced: list[Linearised] = []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tensors": {}, "_evaluators": {}, "_traced": []}

    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        values: Any = self.parameter_values if parameters is None else parameters
        states = y.reshape(-1, y.shape[-1])
        if not isinstance(y, np.ndarray):
            columns = _as_columns(library("torch").as_tensor(values, device=y.device), y)
            return self._rates(states.T, columns).T.reshape(y.shape)
        if len(states) * len(self.multiplier_indices) <= FEW_RATES:
            return self._interpreted(y, parameters)
        columns, rates = _as_columns(values, y), np.empty_like(states)
        size = max(CHUNK // len(self.multiplier_indices), 1)
        for start in range(0, len(states), size):
            part = slice(start, start + size)
            of_part = columns if columns.shape[1] == 1 else columns[:, part]
            rates[part] = self._rates(states[part].T.copy(), of_part).T
        return rates.reshape(y.shape)

    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        if isinstance(y, np.ndarray):
            return self.jacobian_among(np.arange(y.shape[-1]), t, y, parameters)
        values: Any = parameters
        if parameters is not None and parameters.ndim > 1:
            values = parameters[..., None, :]
        identity = np.eye(y.shape[-1])
        copies = y[..., None, :] + y.new_zeros(identity.shape)
        directions = y.new_tensor(identity).expand_as(copies)
        jvp = library("torch").func.jvp
        return jvp(lambda x: self.rhs(t, x, values), (copies,), (directions,))[1].mT

    def jacobian_among(
        self, species: np.ndarray, t: Any, y: np.ndarray, parameters: np.ndarray | None = None
    ) -> np.ndarray:
        flat = self._interpreted(y, parameters, tuple(species.tolist()))
        return flat.reshape(*y.shape[:-1], len(species), len(species))

    def energy(self, y: Any) -> Any:
        """What the reactor conserves, in J/kg: the enthalpy, or at constant volume the internal
        energy. Here and in `temperature`, `y` may also be a column of CasADi symbols."""
        return self._of_states(lambda xp, thermo, states: thermo.energy(xp, states), y)

    def temperature(self, energy: Any, y: Any, steps: int = NEWTON_STEPS) -> Any:
        """At which the mass fractions in `y` have that energy. It starts from their temperature."""
        return self._of_states(lambda xp, thermo, *a: thermo.temperature(xp, *a, steps), y, energy)

    def put_into(self, solution: Any, y: np.ndarray, parameters: np.ndarray) -> None:
        """Gives a Cantera Solution this state."""
        state = y[0], parameters[self.held_index], y[1:]
        setattr(solution, "TDY" if self.gas.is_constant_volume else "TPY", state)

    @cached_property
    def conservation_laws(self) -> np.ndarray:
        laws = laws_conserved_by(coefficients(self.gas).changes.toarray()) / self.weights
        return np.column_stack([np.zeros(len(laws)), laws])

    def with_multipliers(self) -> tuple[Self, dict[str, frozenset[str]]]:
        return self, dict(self._reactions)

    def skeleton(self, kept: Collection[str]) -> Self:
        text = skeleton_yaml(self.gas, kept)
        gas = Gas(mechanism=self.gas.mechanism, reactor=self.gas.reactor, yaml=text)
        parameters = dict(zip(self.parameter_names, self.parameter_values, strict=True))
        return type(self)(
            gas, parameters, [n for n, needed in self._reactions if needed <= {*kept}]
        )

    @property
    def _reactions(self) -> list[tuple[str, frozenset[str]]]:
        """Each one's multiplier, and its species."""
        names = [self.parameter_names[index] for index in self.multiplier_indices]
        return list(zip(names, species_by_reaction(self.gas), strict=True))

    def symbolic_shared(self, y: Any, parameters: Any) -> list[Any]:
        return [self._not_held(y, parameters[self.held_index])]

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any, *shared: Any) -> Any:
        return self._rates(y, parameters, *shared)

    def _rates(self, y: Any, parameters: Any, other: Any = None) -> Any:
        held = parameters[self.held_index : self.held_index + 1]
        other = self._not_held(y, held) if other is None else other
        pressure, density = (other, held) if self.gas.is_constant_volume else (held, other)
        multipliers = parameters[self._multiplier_rows]
        return gas_rates(library_of(y), self._like(y), y, pressure, density, multipliers)

    def _not_held(self, y: Any, held: Any) -> Any:
        """The pressure from the density, or the density from the pressure."""
        ratio = y[:1] * self._like(y).thermo.gas_constant(library_of(y), y)
        return held * ratio if self.gas.is_constant_volume else held / ratio

    def _of_states(self, formula: Callable[..., Any], y: Any, *more: Any) -> Any:
        """A number per state, by a formula for columns. `more` have a number per state too."""
        xp, thermo = library_of(y), self._like(y).thermo
        if xp.name == "casadi":
            return formula(xp, thermo, y, *more)
        rows = ((xp.zeros_like(y[..., 0]) + values).reshape(1, -1) for values in more)
        return formula(xp, thermo, y.reshape(-1, y.shape[-1]).T, *rows).reshape(y.shape[:-1])

    def _linearised(self) -> "Linearised":
        from problems.kinetics.symbolic import Linearised  # here, as CasADi is slow to import

        if not self._traced:
            careful = copy.copy(self)
            careful._has_few_exponentials = False
            self._traced.append(Linearised(careful))
        return self._traced[0]

    def _interpreted(
        self, y: np.ndarray, parameters: Any, among: tuple[int, ...] = ()
    ) -> np.ndarray:
        """The rates by CasADi, or their Jacobian `among` some species."""
        if among not in self._evaluators:
            symbolic = self._linearised()
            self._evaluators[among] = (
                symbolic.numpy_jacobian(among) if among else symbolic.numpy_rates()
            )
        values = self.parameter_values if parameters is None else np.asarray(parameters)
        return self._evaluators[among](y, values)

    def _like(self, y: Any) -> Coefficients:
        if isinstance(y, np.ndarray):
            return self._arrays
        if library_of(y).name == "casadi":
            return replace(_for_symbols(self.gas), has_few_exponentials=self._has_few_exponentials)
        if (key := (y.device, y.dtype)) not in self._tensors:
            self._tensors[key] = for_torch(self._arrays, y)
        return self._tensors[key]


def _as_columns(values: Any, y: Any) -> Any:
    """A column of parameters for each state, or one for all."""
    if values.ndim == 1:
        return values[:, None]
    count = values.shape[-1]
    return library_of(y).broadcast_to(values, (*y.shape[:-1], count)).reshape(-1, count).T


@cache
def _for_symbols(gas: Gas) -> Coefficients:
    return for_symbols(coefficients(gas))
