"""A right-hand side with networks in it, and its free runs."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import casadi
import numpy as np
import torch
from torch import Tensor, nn

from methods.contract import Monitor, OutOfBudgetError, Surrogate
from methods.parts import rosenbrock
from methods.parts.learn.symbolic_model import ArrayDynamics, SymbolicInputs
from methods.parts.runge_kutta import dopri5
from problems.kinetics.system import Model
from problems.schema.values import Conditions
from problems.tasks import LearnTask

#: An explicit method's steps must be about as short as the fastest time scale. With more such
#: scales than this between two observations, the model counts as stiff.
STIFF_ABOVE = 10.0
#: Relative tolerances of a free run. The tutorial's solver uses the explicit one.
EXPLICIT_RTOL, STIFF_RTOL = 1.4e-8, 1e-6
MAX_STEPS, STEPS_PER_SWITCH = 10_000, 100

#: From the numbers of inputs and outputs to a network whose outputs start at zero.
MakeNetwork = Callable[[int, int], nn.Module]


class LearnedModel(Surrogate):
    is_stiff: Tensor
    peak: Tensor
    tau: Tensor
    floor: Tensor
    guesses: Tensor
    limits: Tensor

    def __init__(self, task: LearnTask) -> None:
        super().__init__()
        self.task = task.softened(STIFF_RTOL, STIFF_RTOL * task.negligible)
        #: Whether a network is given the time, and whether one is given the state.
        self.sees_time = self.sees_state = False
        #: While it trains, predictions may have this looser tolerance.
        self.interim_rtol: float | None = None
        self.register_buffer("peak", torch.tensor(task.peak))
        self.register_buffer("tau", torch.tensor(_evening_stretch(task), dtype=torch.float64))
        self.register_buffer("is_stiff", torch.tensor(False))
        self.register_buffer("floor", torch.tensor(task.negligible), persistent=False)
        self.register_buffer("guesses", torch.tensor(task.guesses), persistent=False)
        self.register_buffer("limits", torch.tensor(task.log_bounds), persistent=False)
        self.is_bounded = bool(np.isfinite(task.log_bounds).any())
        self.is_linear = bool(task.is_linear.any())

    @abstractmethod
    def rates(self, t: Tensor, y: Tensor, seen: Tensor, known: Tensor) -> Tensor:
        """dy/dt at `y`, with the networks looking at the state `seen`."""

    @abstractmethod
    def held_jacobian(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        """The derivative of `rates` by `y`, with the networks' outputs held still."""

    @abstractmethod
    def symbolic_rates(self, symbols: SymbolicInputs) -> tuple[Any, Any]:
        """The same rates in CasADi, and their whole Jacobian."""

    @abstractmethod
    def constants(self) -> Tensor:
        """The unknowns as learned so far, but for what networks add to them."""

    def parameter_values(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        """All of the system's parameters, with what networks supply."""
        return known

    @torch.no_grad()
    def network_jacobian(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        """The rest of the Jacobian: the derivative by `seen`."""
        if not self.sees_state:
            return y.new_zeros(*y.shape, y.shape[-1])
        nudges = 1e-6 * self.peak
        seen = y[..., None, :] + torch.cat([nudges.diag(), -nudges.diag()])
        rates = self.rates(t[..., None], y[..., None, :].expand_as(seen), seen, known[..., None, :])
        above, below = rates.chunk(2, dim=-2)
        return (above - below).mT / (2 * nudges)

    @torch.no_grad()
    def check_stiffness(self) -> None:
        """Judged at the observations, with the weights as they are now."""
        for experiment in self.task.experiments:
            t, y = self.tensor(experiment.times), self.tensor(self.task.filled_in(experiment))
            known = self.task.setup(experiment, self.constants())[1]
            fastest = fastest_rates(self.held_jacobian(t, y, known))
            gaps = np.diff(experiment.times, prepend=self.task.t_start)
            self.is_stiff |= bool((fastest * gaps).max() > STIFF_ABOVE)

    def note_integrator(self, monitor: Monitor) -> None:
        monitor.note("integrator", "rosenbrock" if self.is_stiff else "torchdiffeq")

    def simulate(self, times: np.ndarray, conditions: Conditions | None = None) -> Tensor:
        """A free run from the initial values. It is differentiable, unless gradients are off."""
        stops, position = np.unique(np.append(times, self.task.t_start), return_inverse=True)
        if len(stops) == 1:
            return self.tensor(self.under(conditions).initial).expand(len(times), -1)
        return self._free_run(stops, conditions)[position[:-1]]

    def stiff_run(
        self, stops: np.ndarray, conditions: Conditions | None, rtol: float, **more: Any
    ) -> np.ndarray:
        """Without gradients."""
        model, options = self.under(conditions), self._options(stops, conditions) | more
        dynamics, atol = self._on_arrays(model), rtol * self.floor.cpu().numpy()
        return rosenbrock.solve_arrays(dynamics, model.initial, stops, rtol, atol, **options)

    @torch.no_grad()
    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        return self.simulate(times, conditions).cpu().numpy()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        super().load(weights)
        self.__dict__.pop("_functions", None)  # they hold the buffers

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters() if weight.requires_grad)

    @property
    def longest_step(self) -> float:
        """A network of time is a forcing term too, which a solver must not step over."""
        return min(self.task.step_bound, self.task.span / 50 if self.sees_time else math.inf)

    @property
    def is_autonomous(self) -> bool:
        return not self.task.system.depends_on_time and not self.sees_time

    def switches(self, conditions: Conditions | None, end: float) -> np.ndarray:
        """With the constants as learned so far, since one may be the time of a pulse."""
        if not self.task.system.depends_on_time:
            return np.empty(0)
        return self.under(conditions).switches_until(end)

    def under(self, conditions: Conditions | None) -> Model:
        """With the constants as learned so far. A condition wins over a learned initial value."""
        self.task.require_settable(conditions)
        learned = {name: value for name, (value, _) in self.estimates().items()}
        return self.task.under({**learned, **(conditions or {})})

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.peak.device)

    def time_input(self, t: Tensor, y: Tensor) -> Tensor:
        since = (t - self.task.t_start) / self.tau
        scaled = torch.log1p(since) * (2 / torch.log1p(self.task.span / self.tau)) - 1
        return scaled.expand(y.shape[:-1]).unsqueeze(-1)

    def symbolic_time_input(self, t: Any) -> Any:
        tau = self.tau.item()
        return (
            casadi.log1p((t - self.task.t_start) / tau) * 2 / math.log1p(self.task.span / tau) - 1
        )

    def state_input(self, y: Tensor) -> Tensor:
        return y * (2 / self.peak) - 1

    def _values_at(self, x: Tensor) -> Tensor:
        if self.is_bounded:  # the gradient passes the bound, so that an unknown can leave it again
            x = x + (x.clamp(*self.limits) - x).detach()
        # Every evaluation of the rates comes through here, so the usual case is kept short.
        return self.task.values_at(x) if self.is_linear else self.guesses * x.exp()

    def _free_run(self, stops: np.ndarray, conditions: Conditions | None) -> Tensor:
        model, options = self.under(conditions), self._options(stops, conditions)
        steps = MAX_STEPS + 2 * len(stops) + STEPS_PER_SWITCH * len(options["jump_t"])
        dynamics = FreeDynamics(self, self.tensor(model.system.parameter_values))
        start = self.tensor(model.initial), self.tensor(stops)
        if not self.is_stiff:
            rates = dynamics if torch.is_grad_enabled() else self._on_arrays(model).of_tensors
            rtol = self.interim_rtol or EXPLICIT_RTOL
            atol = max(rtol, 100 * EXPLICIT_RTOL) * self.floor
            with suppress(OutOfBudgetError):  # it is stiff away from the observations
                return dopri5(rates, *start, 2 * steps, rtol=rtol, atol=atol, **options)
        rtol, options["max_num_steps"] = self.interim_rtol or STIFF_RTOL, steps
        if not torch.is_grad_enabled():
            return self.tensor(self.stiff_run(stops, conditions, rtol, **options))
        return rosenbrock.odeint(
            dynamics, *start, rtol=rtol, atol=rtol * self.floor, options=options
        )

    def _options(self, stops: np.ndarray, conditions: Conditions | None) -> dict[str, Any]:
        """Those that every integrator takes."""
        return {"max_step": self.longest_step, "jump_t": self.switches(conditions, stops[-1])}

    def _on_arrays(self, model: Model) -> ArrayDynamics:
        known = model.system.parameter_values
        return ArrayDynamics(self._functions, known, self.parameters(), self.is_autonomous)

    @cached_property
    def _functions(self) -> list[casadi.Function]:
        system = self.task.system
        symbols = SymbolicInputs(
            len(system.species), len(system.parameter_names), self.parameters()
        )
        return symbols.functions(*self.symbolic_rates(symbols))


class Dynamics:
    """A learned right-hand side, in the form that the integrators call."""

    def __init__(self, model: LearnedModel, known: Tensor, added: Tensor | float = 0.0) -> None:
        self.model = model
        self.known = known
        #: A part of the Jacobian that was worked out before.
        self.added = added
        self.autonomous = model.is_autonomous

    def __call__(self, t: Tensor, y: Tensor) -> Tensor:
        return self.model.rates(t, y, y, self.known)

    def jacobian(self, t: Tensor, y: Tensor) -> Tensor:
        """With the networks held still: the stiffness is in the mechanism, and fixed steps of a
        W-method need no more. Detached, it would make gradients explode on long steps."""
        return self.model.held_jacobian(t, y, self.known) + self.added


class FreeDynamics(Dynamics):
    """Its Jacobian includes the networks, or adaptive steps would be tiny."""

    def jacobian(self, t: Tensor, y: Tensor) -> Tensor:
        return super().jacobian(t, y) + self.model.network_jacobian(t, y, self.known)


def fastest_rates(jacobians: Tensor) -> np.ndarray:
    return np.abs(np.linalg.eigvals(jacobians.nan_to_num(0, 0, 0).cpu().numpy())).max(axis=-1)


def _evening_stretch(task: LearnTask) -> float:
    """The tau for which log(1 + t/tau) spaces the observations most evenly."""
    since = np.unique([0, *(t - task.t_start for e in task.experiments for t in e.times)])
    if len(since) == 1:
        return task.span

    def unevenness(tau: float) -> float:
        return float(np.diff(np.log1p(since / tau)).std() / math.log1p(since[-1] / tau))

    return min(task.span * np.geomspace(1e3, 1e-12, 31), key=unevenness)
