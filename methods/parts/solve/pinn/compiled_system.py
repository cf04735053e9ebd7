"""A system's rates and derivatives as machine code, for the many small batches of a training."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import casadi
import numpy as np
import torch

from problems.compiler.kernel import Columns, Kernel
from problems.kinetics.symbolic import Linearised
from problems.kinetics.system import System
from problems.solvers.rosenbrock.machine_code import MOST_OPERATIONS

#: Fewer steps than this would not repay the compiler's time.
FEWEST_STEPS = 200


class CompiledSystem(System):
    """It takes NumPy arrays only: a time and a state in each row, under the same parameters."""

    def __init__(self, system: System, traced: Linearised) -> None:
        self.source, self.traced = system, traced
        self.species, self.depends_on_time = system.species, system.depends_on_time
        self.parameter_names, self.parameter_values = (), np.empty(0)
        self._jacobians: dict[bytes, Callable[..., np.ndarray]] = {}

    @property
    def conservation_laws(self) -> np.ndarray:
        return self.source.conservation_laws

    def rhs(self, t: Any, y: Any, parameters: Any = None) -> Any:
        return self._rhs(t, y)[0]

    def jacobian(self, t: Any, y: Any, parameters: Any = None) -> Any:
        return self.jacobian_among(np.arange(len(self.species)), t, y)

    def jacobian_among(self, species: np.ndarray, t: Any, y: np.ndarray) -> np.ndarray:
        if (key := species.tobytes()) not in self._jacobians:
            self._jacobians[key] = self._jacobian(species.tolist())
        return self._jacobians[key](t, y)

    @cached_property
    def pulled_back(self) -> Kernel:
        def formula(t: Any, y: Any, weights: Any) -> Any:
            return casadi.jtimes(self._rates(t, y), y, weights, True)

        state = Columns(len(self.species))
        return Kernel(formula, [Columns(1), state, state], [state])

    @cached_property
    def _rhs(self) -> Kernel:
        state = Columns(len(self.species))
        return Kernel(self._rates, [Columns(1), state], [state])

    def _rates(self, t: Any, y: Any) -> Any:
        return self.traced.rates(t, y, self.source.parameter_values)

    def _jacobian(self, among: list[int]) -> Callable[..., np.ndarray]:
        """Shared quantities have rows and columns after the species'; see `Linearised`."""
        count, kept = len(among), [*among, *range(self.traced.species, self.traced.size)]
        place = {species: index for index, species in enumerate(kept)}
        pairs = [(i, j) for i, j in self.traced.pattern if i in place and j in place]
        positions = np.array([place[i] * len(kept) + place[j] for i, j in pairs], int)

        def formula(t: Any, y: Any) -> Any:
            entries = self.traced.with_jacobian(t, y, self.source.parameter_values)[2]
            return casadi.vertcat(casadi.SX(0, 1), *(entries[pair] for pair in pairs))

        kernel = Kernel(formula, [Columns(1), Columns(len(self.species))], [Columns(len(pairs))])

        def jacobian(t: np.ndarray, y: np.ndarray) -> np.ndarray:
            full = np.zeros((len(y), len(kept), len(kept)))
            full.reshape(len(y), len(kept) ** 2)[:, positions] = kernel(t, y)[0]
            if len(kept) == count:
                return full
            return full[:, :count, :count] + full[:, :count, count:] @ full[:, count:, :count]

        return jacobian


@lru_cache(maxsize=1)
def for_training(system: System, steps: int) -> System:
    """Compiled, where that pays. It is kept, so that a fit finds what was prepared for it."""
    if steps < FEWEST_STEPS or (traced := Linearised(system)).operations > MOST_OPERATIONS:
        return system
    return CompiledSystem(system, traced)


def times_jacobian(weights: np.ndarray, system: System, t: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Row by row, without forming the Jacobian."""
    if isinstance(system, CompiledSystem):
        return system.pulled_back(t, y, weights)[0]
    with torch.enable_grad():
        states = torch.tensor(y, requires_grad=True)
        # Through the sum, so that it works even if no rate depends on a species.
        rates = system.rhs(torch.tensor(t), states) + 0 * states
        return torch.autograd.grad(rates, states, torch.tensor(weights))[0].numpy()
