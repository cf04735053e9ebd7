"""A system's rates and their exact, sparse Jacobian, as CasADi functions."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import casadi
import numpy as np

from problems.kinetics.system import System

#: From states and parameters to a row of numbers for each state, where time plays no part.
Evaluator = Callable[[np.ndarray, np.ndarray], np.ndarray]
#: A row of the Jacobian with more entries is a hub's, such as a radical that meets every fuel.
LONGEST_PLAIN_ROW = 60
#: In longer rates, merging the Jacobian's equal terms takes more time than it saves.
MOST_MERGED = 50_000


class Linearised:
    """Equal for systems with the same formulas, whatever the values of their parameters.

    A shared quantity s would fill the Jacobian, so it has a row and a column of its own, after the
    species'. The Jacobian is that of [rates(y, s), s(y)], and the true one is J_yy + J_ys J_sy.
    """

    def __init__(self, system: System) -> None:
        self.species, self.parameters = len(system.species), len(system.parameter_names)
        self.depends_on_time = system.depends_on_time
        sizes = {"t": 1, "y": self.species, "p": self.parameters}
        self._inputs = [casadi.SX.sym(name, size) for name, size in sizes.items()]
        self._shared = casadi.vertcat(casadi.SX(0, 1), *system.symbolic_shared(*self._inputs[1:]))
        self._symbols = casadi.SX.sym("s", self._shared.numel())
        self._rates = casadi.densify(system.symbolic_rhs(*self._inputs, *self._symbols.nonzeros()))
        self.size = self.species + self._shared.numel()
        self._function = casadi.Function("rates", self._inputs, self._filled_in(self._rates))
        self.operations = self._function.n_instructions()
        self.watched = sum(map(len, system.watched))
        arguments = (marks.of_symbols(*self._inputs) for marks in system.watched)
        self.marks = casadi.Function(
            "marks", self._inputs, [casadi.vertcat(casadi.SX(), *arguments)]
        )
        text = self._function.serialize() + self.marks.serialize()
        self.identity = hashlib.sha256(text.encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linearised) and self.identity == other.identity

    def rates(self, t: Any, y: Any, parameters: Any) -> Any:
        return self._function(t, y, parameters)

    @property
    def pattern(self) -> list[tuple[int, int]]:
        return list(zip(*self._derivatives.sparsity_out(2).get_triplet(), strict=True))

    def with_jacobian(
        self, t: Any, y: Any, parameters: Any
    ) -> tuple[Any, Any, dict[tuple[int, int], Any]]:
        """The rates, their derivative by time, and the Jacobian's entries."""
        rates, by_time, jacobian = self._derivatives(t, y, parameters)
        return rates, by_time, dict(zip(self.pattern, jacobian.nonzeros(), strict=True))

    def numpy_rates(self) -> Evaluator:
        return self._evaluator(self._function(0, *self._inputs[1:]))

    def numpy_jacobian(self, among: Sequence[int]) -> Evaluator:
        """The true one of these species by each other, flattened."""
        count, kept = len(among), [*among, *range(self.species, self.size)]
        part = self._derivatives(0, *self._inputs[1:])[2][kept, kept]
        entries = self._evaluator(part.nz[:])
        rows, columns = map(np.array, part.sparsity().get_triplet(), (int, int))

        def evaluator(y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            full = np.zeros((*y.shape[:-1], len(kept), len(kept)))
            full[..., rows, columns] = entries(y, parameters)
            through_shared = full[..., :count, count:] @ full[..., count:, :count]
            return (full[..., :count, :count] + through_shared).reshape(*y.shape[:-1], count**2)

        return evaluator

    def _evaluator(self, expression: Any) -> Evaluator:
        function = casadi.Function("f", self._inputs[1:], [casadi.densify(expression)])
        # It reads and writes these arrays in place, which is far faster than a call.
        state, values, output = map(np.empty, (self.species, self.parameters, expression.numel()))
        buffer: Any  # CasADi's stubs give the C++ signatures
        buffer, evaluate = function.buffer()
        buffer.set_arg(0, state.data)
        buffer.set_arg(1, values.data)
        buffer.set_res(0, output.data)

        def evaluator(y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            result, is_shared = np.empty((*y.shape[:-1], len(output))), parameters.ndim == 1
            rows = (
                parameters
                if is_shared
                else np.broadcast_to(parameters, (*y.shape[:-1], len(values)))
            )
            for index in np.ndindex(y.shape[:-1]):
                state[:], values[:] = y[index], rows if is_shared else rows[index]
                evaluate()
                result[index] = np.nan if buffer.ret() else output
            return result

        return evaluator

    @cached_property
    def _derivatives(self) -> casadi.Function:
        t, y, _ = self._inputs
        rows, columns = casadi.vertcat(self._rates, self._shared), casadi.vertcat(y, self._symbols)
        parts = self._rates, casadi.jacobian(self._rates, t), _sparse_jacobian(rows, columns)
        options = {"cse": self.operations <= MOST_MERGED}
        return casadi.Function("derivatives", self._inputs, self._filled_in(*parts), options)

    def _filled_in(self, *parts: Any) -> list[Any]:
        return casadi.substitute(list(parts), [self._symbols], [self._shared])


def _sparse_jacobian(rows: Any, columns: Any) -> Any:
    """Hubs fill rows and columns, so either direction alone takes a sweep for each species."""
    pattern = casadi.jacobian_sparsity(rows, columns)
    is_hub = np.diff(pattern.T.colind()) > LONGEST_PLAIN_ROW
    if is_hub.all() or not is_hub.any():
        return casadi.jacobian(rows, columns)
    plain, hubs = np.flatnonzero(~is_hub).tolist(), np.flatnonzero(is_hub).tolist()
    forward = casadi.jacobian(rows[plain], columns, {"allow_reverse": False})
    reverse = casadi.jacobian(rows[hubs], columns, {"allow_forward": False})
    return casadi.vertcat(forward, reverse)[np.argsort(plain + hubs).tolist(), :]


def rate_parameters(system: System) -> tuple[str, ...]:
    """All that the rates depend on. The others only decide initial values."""
    names = system.parameter_names
    t, y, p = (casadi.SX.sym("x", size) for size in (1, len(system.species), len(names)))
    used = casadi.which_depends(system.symbolic_rhs(t, y, p), p, 1, False)
    return tuple(name for name, is_used in zip(names, used, strict=True) if is_used)
