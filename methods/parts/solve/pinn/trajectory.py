"""How a network of time becomes a trajectory that starts at the initial values."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from methods.contract import Surrogate
from methods.parts.networks import Curve
from problems.errors import InputError
from problems.qssa.reduction import Reduction
from problems.schema.values import Conditions
from problems.tasks import SolveTask


class Trajectory(Surrogate):
    """y = y0 + scale * gate(t) * network(input(t)) for the slow species, with gate(start) = 0.

    Without QSS species all are slow. Times are columns, counted from the start.
    """

    initial: Tensor
    scale: Tensor
    tau: Tensor
    #: Whether y is the absolute value of that.
    is_folded = False

    def __init__(
        self, task: SolveTask, network: Curve, reduction: Reduction | None, scale: np.ndarray
    ) -> None:
        super().__init__()
        self.task = task
        self.network = network
        self.reduction = reduction
        self.slow = reduction.slow if reduction else np.arange(len(task.species))
        self.register_buffer("initial", torch.tensor(task.initial[self.slow]))
        self.register_buffer("scale", torch.tensor(scale[self.slow]))
        self.register_buffer("tau", torch.tensor(task.t_first - task.t_start, dtype=torch.float64))

    @abstractmethod
    def coordinates(self, t: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The network's input and its time derivative, then the gate and its time derivative."""

    def factors(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """The network's input, and a, b and c in y = y0 + a value and dy/dt = b value + c slope."""
        x, x_rate, gate, gate_rate = self.coordinates(t)
        factors = torch.stack([gate, gate_rate, gate * x_rate]) * self.scale
        return x.to(next(self.network.parameters()).dtype), factors

    def with_rate(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """The slow species and their time derivatives."""
        x, (a, b, c) = self.factors(t)
        value, slope = self.network.with_slope(x)
        y, rate = self.initial + a * value, b * value + c * slope
        return (y.abs(), rate * y.sign()) if self.is_folded else (y, rate)

    @torch.no_grad()
    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        task = self.task
        if conditions:
            raise InputError("a PINN holds one trajectory; train it again for other conditions.")
        later = times > task.t_start
        t = torch.tensor(times[later, None] - task.t_start, device=self.scale.device)
        slow = np.tile(task.initial[self.slow], (len(times), 1))
        slow[later] = self.with_rate(t)[0].cpu().numpy()
        return self.reduction.trajectory(times, slow) if self.reduction else slow


class StretchedTrajectory(Trajectory):
    """Time is stretched to g = log(1 + t/tau) / log(1 + T/tau), which is the gate as well."""

    def __init__(self, task: SolveTask, network: Curve, reduction: Reduction | None) -> None:
        super().__init__(task, network, reduction, task.change)

    def coordinates(self, t: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        length = torch.log1p(self.task.span / self.tau)
        g, g_rate = torch.log1p(t / self.tau) / length, 1 / ((self.tau + t) * length)
        return 4 * g - 2, 4 * g_rate, g, g_rate


class AuthorsTrajectory(Trajectory):
    """As in the Stiff-PINN authors' scripts: |y0 + peak * (t/T) * network(log(t/T))|."""

    is_folded = True

    def __init__(self, task: SolveTask, network: Curve, reduction: Reduction | None) -> None:
        super().__init__(task, network.double(), reduction, task.peak)

    def coordinates(self, t: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        share = t / self.task.span
        return share.log(), 1 / t, share, torch.full_like(t, 1 / self.task.span)
