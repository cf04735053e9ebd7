"""A mechanism whose withheld parameters are supplied by networks."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from methods.contract import Monitor, Surrogate
from methods.parts import rosenbrock
from methods.parts.explicit import dopri5
from problems.errors import InputError
from problems.system import Conditions
from problems.tasks import LearnTask

#: An explicit method's steps must be about as short as the fastest time scale. With more such
#: scales than this between two observations, the model counts as stiff.
STIFF_ABOVE = 10.0
#: Relative tolerances of a free run. The tutorial's solver uses the explicit one.
EXPLICIT_RTOL, STIFF_RTOL = 1.4e-8, 1e-6
MAX_STEPS = 10_000


class HybridModel(Surrogate):
    """parameter = guess * exp(offset + network(time or state)), which keeps it positive."""

    is_stiff: Tensor
    peak: Tensor
    tau: Tensor
    placement: Tensor

    def __init__(
        self,
        task: LearnTask,
        make_network: Callable[[int, int], nn.Module] | None = None,
        scaled_inputs: bool = True,
    ) -> None:
        super().__init__()
        self.task = task
        self.scaled_inputs = scaled_inputs
        self.offset = nn.Parameter(torch.zeros(len(task.unknowns)))
        #: The unknowns that each network supplies.
        self.supplied: dict[str, list[int]] = {}
        self.networks = nn.ModuleDict()
        for source, inputs in (("time", 1), ("state", len(task.species))):
            own = [i for i, u in enumerate(task.unknowns.values()) if u.depends_on == source]
            if own and make_network:
                self.supplied[source] = own
                self.networks[source] = make_network(inputs, len(own))

        names = task.system.parameter_names
        placement = [[float(name == unknown) for name in names] for unknown in task.unknowns]
        observed = np.abs(np.concatenate([e.observations for e in task.experiments])).max(axis=0)
        peak = np.maximum(observed, task.initial)
        self.register_buffer("placement", torch.tensor(placement), persistent=False)
        self.register_buffer("peak", torch.tensor(np.where(peak > 0, peak, peak.max() or 1.0)))
        self.register_buffer("tau", torch.tensor(_evening_stretch(task), dtype=torch.float64))
        self.register_buffer("is_stiff", torch.tensor(False))
        self.double()
        self.check_stiffness()

    def parameter_values(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        """All of the system's parameters. `known` holds the guesses in the unknowns' places."""
        exponent = self.offset @ self.placement
        for source, network in self.networks.items():
            inputs = self._time_input(t, y) if source == "time" else self._state_input(y)
            exponent = exponent + network(inputs) @ self.placement[self.supplied[source]]
        return known * exponent.exp()

    @torch.no_grad()
    def check_stiffness(self) -> None:
        """Judged at the observations, with the parameters as they are now."""
        for experiment in self.task.experiments:
            t, y = self.tensor(experiment.times), self.tensor(experiment.observations)
            jacobians = Dynamics(self, self.known(experiment.conditions)).jacobian(t, y)
            fastest = np.abs(np.linalg.eigvals(np.nan_to_num(jacobians.cpu().numpy()))).max(axis=1)
            gaps = np.diff(experiment.times, prepend=self.task.t_start)
            self.is_stiff |= bool((fastest * gaps).max() > STIFF_ABOVE)

    def note_integrator(self, monitor: Monitor) -> None:
        monitor.note("integrator", "rosenbrock" if self.is_stiff else "torchdiffeq")

    def simulate(self, times: np.ndarray, conditions: Conditions | None = None) -> Tensor:
        """A free run from the initial values, differentiable."""
        model = self.task.under(conditions)
        stops, position = np.unique(np.append(times, model.t_start), return_inverse=True)
        dynamics, initial = FreeDynamics(self, self.known(conditions)), self.tensor(model.initial)
        if len(stops) == 1:
            return initial.expand(len(times), -1)
        call, steps = (dynamics, initial, self.tensor(stops)), MAX_STEPS + 2 * len(stops)
        options = {
            "max_step": model.step_bound if dynamics.autonomous else self._forced_step(),
            "jump_t": self.tensor(model.system.switch_times(model.t_start, stops[-1])),
        }
        if self.is_stiff:
            atol, options["max_num_steps"] = STIFF_RTOL * self.peak / 100, steps
            states = rosenbrock.odeint(*call, rtol=STIFF_RTOL, atol=atol, options=options)
        else:
            atol = EXPLICIT_RTOL * self.peak
            states = dopri5(*call, cap=6 * steps, rtol=EXPLICIT_RTOL, atol=atol, options=options)
        return states[position[:-1]]

    @torch.no_grad()
    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        return self.simulate(times, conditions).cpu().numpy()

    @torch.no_grad()
    def learned_parameters(self, times: np.ndarray, states: np.ndarray) -> dict[str, np.ndarray]:
        values = self.parameter_values(self.tensor(times), self.tensor(states), self.known(None))
        columns = (values @ self.placement.T).expand(len(times), -1).T.cpu().numpy()
        return dict(zip(self.task.unknowns, columns, strict=True))

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters() if weight.requires_grad)

    def known(self, conditions: Conditions | None) -> Tensor:
        for name in self.task.unknowns.keys() & (conditions or {}).keys():
            raise InputError(f"{name} is learned, so it cannot be set.")
        return self.tensor(self.task.under(conditions).system.parameter_values)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.peak.device)

    def _forced_step(self) -> float:
        """A network of time is a forcing term too, which a solver must not step over."""
        return min(self.task.step_bound, self.task.span / 50)

    def _time_input(self, t: Tensor, y: Tensor) -> Tensor:
        if self.scaled_inputs:
            since = (t - self.task.t_start) / self.tau
            t = torch.log1p(since) * (2 / torch.log1p(self.task.span / self.tau)) - 1
        return t.expand(y.shape[:-1]).unsqueeze(-1)

    def _state_input(self, y: Tensor) -> Tensor:
        return y * (2 / self.peak) - 1 if self.scaled_inputs else y


class Dynamics:
    """The hybrid right-hand side, in the form that the integrators call."""

    def __init__(self, model: HybridModel, known: Tensor) -> None:
        self.model = model
        self.known = known
        self.system = model.task.system
        self.autonomous = not self.system.depends_on_time and "time" not in model.networks

    def __call__(self, t: Tensor, y: Tensor) -> Tensor:
        return self.system.rhs(t, y, self.model.parameter_values(t, y, self.known))

    def jacobian(self, t: Tensor, y: Tensor) -> Tensor:
        """With the parameters held still: the stiffness is in the mechanism, and fixed steps of
        a W-method need no more. Detached, it would make gradients explode on long steps."""
        return self.system.jacobian(t, y, self.model.parameter_values(t, y, self.known))


class FreeDynamics(Dynamics):
    """For one state. Its Jacobian includes the network, or adaptive steps would be tiny."""

    def jacobian(self, t: Tensor, y: Tensor) -> Tensor:
        jacobian = super().jacobian(t, y)
        if "state" not in self.model.networks:
            return jacobian
        nudges = 1e-6 * self.model.peak
        seen = torch.cat([y + nudges.diag(), y - nudges.diag()])
        parameters = self.model.parameter_values(t, seen, self.known)
        above, below = self.system.rhs(t, y.expand_as(seen), parameters).chunk(2)
        return jacobian + (above - below).T / (2 * nudges)


def _evening_stretch(task: LearnTask) -> float:
    """The tau for which log(1 + t/tau) spaces the observations most evenly."""
    since = np.unique([0, *(t - task.t_start for e in task.experiments for t in e.times)])

    def unevenness(tau: float) -> float:
        return float(np.diff(np.log1p(since / tau)).std() / math.log1p(since[-1] / tau))

    return min(task.span * np.geomspace(1e3, 1e-12, 31), key=unevenness)
