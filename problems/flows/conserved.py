"""What mixing and chemistry both leave as it is."""

import warnings
from dataclasses import dataclass

import numpy as np

from problems.kinetics.gas.phases import open_gas
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import System


@dataclass(frozen=True)
class Conserved:
    system: System

    @property
    def gas(self) -> Reactor | None:
        """A gas also conserves its `energy`, from which its `temperature` follows."""
        return self.system if isinstance(self.system, Reactor) else None

    @property
    def laws(self) -> np.ndarray:
        """Rows L for which L @ state stays the same: a gas's elements, or else all that hold."""
        if self.gas is None:
            return self.system.conservation_laws
        return np.insert(self.gas.elements, 0, 0.0, axis=1)

    def equilibrium(
        self, state: np.ndarray, parameters: np.ndarray, temperature: float | None = None
    ) -> np.ndarray:
        """What a gas burns to, with its energy or else at this `temperature`."""
        assert self.gas is not None
        solution = open_gas(self.gas.gas)
        self.gas.put_into(solution, np.append(temperature or state[0], state[1:]), parameters)
        energy, held = "UV" if self.gas.gas.is_constant_volume else "HP"
        with warnings.catch_warnings(action="ignore"):  # of gas a little colder than its fits
            solution.equilibrate(("T" if temperature else energy) + held)
        return np.append(solution.T, solution.Y)

    def mixable(self, states: np.ndarray) -> np.ndarray:
        """A copy whose columns mix linearly: a gas's temperature gives way to its energy."""
        found = states.copy()
        if self.gas:
            found[..., 0] = self.gas.energy(states)
        return found

    def states_of(self, mixable: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The way back. The search for a temperature starts from that of `near`."""
        states = mixable.copy()
        if self.gas:
            states[..., 0] = near[..., 0]
            states[..., 0] = self.gas.temperature(mixable[..., 0], states)
        return states
