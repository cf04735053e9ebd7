"""A corrective term for the reactions that a model lacks.

Any species may turn into any other, vanish, or appear, at a rate whose logarithm a network of the
state supplies. That can express any term that keeps species non-negative. Unlike a network that
gives dy/dt itself, it spans the many decades of a stiff system's rates.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import casadi
import numpy as np
import sympy
import torch
from torch import Tensor, nn

from methods.parts.learn.learned_model import MakeNetwork
from methods.parts.learn.symbolic_model import SymbolicInputs
from problems.formulas.marks import Marks
from problems.kinetics.events import Events
from problems.kinetics.system import System
from problems.tasks import LearnTask

#: At first the term is about this share of what the known reactions move.
FIRST_SHARE = 1e-3


class Correction(nn.Module):
    unit_rates: Tensor

    def __init__(self, task: LearnTask, make_network: MakeNetwork) -> None:
        super().__init__()
        count, peak = len(task.species), task.peak
        is_free = ~np.isin(task.species, task.fixed)
        is_amount = is_free & [name != task.temperature for name in task.species]
        # Entry (j, i) takes i to j; the diagonal holds the sinks, and the last column the sources.
        allowed = np.outer(is_amount, is_amount) | np.diag(is_free)
        slow, throughput = peak / task.span, _throughput(task)
        fluxes = np.minimum(throughput[:, None], throughput)
        np.fill_diagonal(fluxes, slow)
        rates = np.column_stack([allowed * fluxes / peak, is_free * slow])
        unit_rates = torch.tensor(rates * FIRST_SHARE / count)
        self.register_buffer("unit_rates", unit_rates, persistent=False)
        self.offset = nn.Parameter(torch.zeros(count, count + 1))
        self.network = make_network(count, count * (count + 1))

    def forward(self, y: Tensor, inputs: Tensor) -> Tensor:
        matrix, sources = self.linear_form(inputs)
        return (matrix * y.unsqueeze(-2)).sum(dim=-1) + sources

    def symbolic(self, symbols: SymbolicInputs, inputs: Any) -> Any:
        """As `forward`, in CasADi."""
        outputs = symbols.rows(symbols.through(self.network, inputs), len(self.offset))
        rates = symbols.fixed(self.unit_rates) * casadi.exp(symbols.weight(self.offset) + outputs)
        moves, sources, y = rates[:, :-1], rates[:, -1], symbols.y
        return moves @ y - (casadi.sum1(moves).T + casadi.diag(moves)) * y + sources

    def linear_form(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The term is matrix @ y + sources."""
        exponent = self.offset + self.network(inputs).unflatten(-1, self.offset.shape)
        rates = self.unit_rates * exponent.exp()
        moves, sources = rates[..., :-1], rates[..., -1]
        losses = moves.sum(dim=-2) + moves.diagonal(dim1=-2, dim2=-1)
        return moves - losses.diag_embed(), sources


class WithTerm(System):
    """The known reactions and a term, whose weights are further parameters.

    It is for the compiled solvers, which work from `symbolic_rhs`, and takes no tensors.
    """

    def __init__(self, known: System, term: Callable[[Any, Any, Any], Any], count: int) -> None:
        """`term` gives its dy/dt from the state, the known parameters and its `count` weights."""
        self.known, self.term, self.has_ramps = known, term, known.has_ramps
        self.species, self.depends_on_time = known.species, known.depends_on_time
        # No file can give a parameter such a name.
        self.weight_names = tuple(f" {index}" for index in range(count))
        self.parameter_names = (*known.parameter_names, *self.weight_names)
        self.parameter_values = np.append(known.parameter_values, np.zeros(count))
        self.switches = known.switches
        symbols = (list(map(sympy.Symbol, names)) for names in (self.species, self.parameter_names))
        self.marks = Marks(known.marks, *symbols)
        self.events = Events(known.events, self.species, self.parameter_names)
        self._known_count = len(known.parameter_names)

    def rhs(self, t: Any, y: Any, parameters: Any = None) -> Any:
        return self._evaluated(t, y, parameters)[..., 0]

    def jacobian(self, t: Any, y: Any, parameters: Any = None) -> Any:
        return self._evaluated(t, y, parameters)[..., 1:]

    def _evaluated(self, t: Any, y: np.ndarray, parameters: np.ndarray | None) -> np.ndarray:
        batch, values = y.shape[:-1], self.parameter_values if parameters is None else parameters
        times, values = (
            np.broadcast_to(t, batch),
            np.broadcast_to(values, (*batch, values.shape[-1])),
        )
        columns = (array.reshape(times.size, -1).T for array in (times, y, values))
        found = np.array(self._rates_and_jacobian.map(times.size)(*columns))
        return found.T.reshape(*batch, -1, y.shape[-1]).swapaxes(-1, -2)

    @cached_property
    def _rates_and_jacobian(self) -> casadi.Function:
        sizes = {"t": 1, "y": len(self.species), "p": len(self.parameter_names)}
        t, y, parameters = (casadi.SX.sym(name, size) for name, size in sizes.items())
        rates = self.symbolic_rhs(t, y, parameters)
        both = casadi.horzcat(rates, casadi.jacobian(rates, y))
        return casadi.Function("both", [t, y, parameters], [both])

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any, *shared: Any) -> Any:
        known, weights = parameters[: self._known_count, :], parameters[self._known_count :, :]
        return self.known.symbolic_rhs(t, y, known) + self.term(y, known, weights)

    @property
    def conservation_laws(self) -> np.ndarray:
        return np.empty((0, len(self.species)))


def _throughput(task: LearnTask) -> np.ndarray:
    """The most that the known reactions take from each species per unit of time, as observed."""
    largest = [task.peak / task.span]
    for experiment in task.experiments:
        states, known = task.filled_in(experiment), task.setup(experiment, task.guesses)[1]
        with np.errstate(all="ignore"):
            decay = -np.einsum("tii->ti", task.system.jacobian(experiment.times, states, known))
        largest.append(np.nan_to_num(decay * states, posinf=0).max(axis=0))
    return np.max(largest, axis=0)
