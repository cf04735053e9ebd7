"""The trainer that all PINNs share. A new PINN overrides `sample` or `loss`."""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from methods.contract import Monitor
from methods.parts.descent import Descent
from methods.parts.pinn.preconditioner import Preconditioner
from methods.parts.pinn.roots import Roots
from methods.parts.pinn.settings import PinnSettings
from methods.parts.pinn.trajectory import Trajectory

HUBER_WIDTH = 0.1
#: The horizon starts at this share of the points, and reaches them all after this share of steps.
FIRST_HORIZON, HORIZON_RAMP = 0.3, 0.6
#: Where a reduced system is singular at the start, one implicit Euler step bridges this share of
#: the first scored time. Any nearer to the start, a few huge gradients would drown all others.
CLEAR_OF_SINGULARITY = 0.1
#: With QSS species, the weights are kept this many times, in case the training loses its roots.
FALLBACKS = 20


class Trainer:
    def __init__(self, settings: PinnSettings, trajectory: Trajectory, monitor: Monitor) -> None:
        self.settings = settings
        self.monitor = monitor
        self.trajectory = trajectory.to(monitor.device)
        self.task = task = trajectory.task
        self.as_authors = settings.formulation == "authors"

        #: Collocation points, as a column of times since the start.
        self.times = torch.tensor(self._collocation_times(), device=monitor.device)[:, None]
        #: The points on the bridge out of a singular start all move to its end.
        self.bridge = 0.0
        if trajectory.reduction and trajectory.reduction.starts_singular:
            self.bridge = CLEAR_OF_SINGULARITY * trajectory.tau.item()
            self.times.clamp_(min=self.bridge)
        # A species that never changes has no scale and no residual.
        self.inverse_scale = torch.where(trajectory.scale > 0, 1 / trajectory.scale, 0)
        weights = [settings.species_weights.get(task.species[i], 1.0) for i in trajectory.slow]
        self.species_weights = settings.loss_scale * torch.tensor(weights).to(self.times)
        self.roots = None
        self.fallbacks: dict[int, dict[str, Tensor]] = {}
        self.turns_to_keep = 0
        if reduction := trajectory.reduction:
            times = task.t_start + self.times[:, 0].cpu().numpy()
            self.roots = Roots(reduction, times, trajectory.predict(times)[:, reduction.fast])

        self.preconditioner = (
            Preconditioner(trajectory, self.times, self.roots, settings.settle)
            if settings.precondition
            else None
        )
        self.descent = Descent(
            trajectory.parameters(),
            settings.steps,
            settings.learning_rate,
            settings.schedule,
            warm_up_steps=0 if self.as_authors else None,
            clip=math.inf if self.as_authors else 1.0,
            eps=1e-8 if self.as_authors else 1e-15,
            beta1=settings.beta1,
            weight_decay=settings.weight_decay,
        )

    def train(self) -> Trajectory:
        steps = self.monitor.steps(self.settings.steps, self.trajectory)
        self.descent.train(steps, self.loss_at, self.monitor)
        if self.roots and self.roots.is_lost.any():
            self._fall_back(self.roots.times)
        return self.trajectory

    def loss_at(self, step: int) -> Tensor:
        if self.roots and self.monitor.progress * FALLBACKS >= self.turns_to_keep:
            self.turns_to_keep += 1
            if not self.roots.is_lost.any():
                self.fallbacks[step] = deepcopy(self.trajectory.state_dict())
        if self.preconditioner:
            self.preconditioner.refresh_if_due(step)
        terms = self.species_losses(self.residuals(self.sample(step)))
        self.monitor.log(terms.sum().item())  # the plain sum is comparable between PINNs
        return self.loss(terms, step)

    def sample(self, step: int) -> Tensor:
        """Indices into `times`. Early times come first: later ones depend on them."""
        ramp = 1.0 if self.as_authors else min(self.monitor.progress / HORIZON_RAMP, 1.0)
        horizon = math.ceil(len(self.times) * (FIRST_HORIZON + (1 - FIRST_HORIZON) * ramp))
        horizon = min(horizon, len(self.times))
        count = min(self.settings.batch, horizon)
        # One point from each of `count` equal stretches gives a steadier gradient than a free draw.
        edges = torch.arange(count + 1) * horizon // count
        return edges[:-1] + (torch.rand(count, dtype=torch.float64) * edges.diff()).long()

    def loss(self, terms: Tensor, step: int) -> Tensor:
        """What is minimised, from each species' loss."""
        return terms.sum()

    def species_losses(self, residuals: Tensor) -> Tensor:
        if self.as_authors:
            return self.species_weights * residuals.square().mean(dim=0)
        target = torch.zeros_like(residuals)
        huber = torch.nn.functional.huber_loss(
            residuals, target, reduction="none", delta=HUBER_WIDTH
        )
        return self.species_weights * huber.mean(dim=0)

    def residuals(self, points: Tensor) -> Tensor:
        """dy/dt - f(y), per unit of stretched time and of each species' scale."""
        t = self.times[points]
        y, rate = self.trajectory.with_rate(t)
        if self.bridge:  # left without a residual, it would let the initial values drift
            rate = torch.where(t == self.bridge, (y - self.trajectory.initial) / t, rate)
        if self.preconditioner:
            return self.preconditioner.residuals(points, y, rate)
        residuals = rate - self.kinetics(points, y)
        if self.trajectory.reduction:  # a point with no QSS root must not stop the others
            residuals = residuals.nan_to_num(0, 0, 0)
        if self.as_authors:
            return residuals
        return residuals * ((self.trajectory.tau + t) * self.inverse_scale)

    def kinetics(self, points: Tensor, slow: Tensor) -> Tensor:
        """f(y), continued to negative y so that it leads back to zero.

        Taken as it is, a second-order loss would drive a negative species further down, and
        with |y| in place of y a first-order loss would.
        """
        t = self.task.t_start + self.times[points, 0]
        if self.roots is None:
            pair = torch.stack([slow.relu(), slow.abs()])
            if self.task.signed:
                pair = torch.where(
                    torch.tensor(self.task.is_signed, device=slow.device), slow, pair
                )
            clipped, mirrored = self.task.system.rhs(t, pair)
            return 2 * clipped - mirrored
        reduction, times = self.roots.reduction, t.cpu().numpy()
        folded = self.task.folded(slow.detach().cpu().numpy(), reduction.slow)
        states = self.roots.complete(points.numpy(), folded)
        # The tangent at the folded state: exact there, and with the right slope.
        rates = slow.new_tensor(reduction.rhs(times, states))
        slope = slow.new_tensor(reduction.jacobian(times, states)).nan_to_num(0, 0, 0)
        return rates + (slope * (slow - slow.new_tensor(folded)).unsqueeze(1)).sum(dim=2)

    def _fall_back(self, times: np.ndarray) -> None:
        """Without a root there is no prediction, so take the last weights that give one."""
        last = deepcopy(self.trajectory.state_dict())
        for step, weights in reversed(self.fallbacks.items()):
            self.trajectory.load_state_dict(weights)
            if np.isfinite(self.trajectory.predict(times)).all():
                self.monitor.note("weights", f"of step {step}, as later ones lose a QSS root")
                return
        self.trajectory.load_state_dict(last)

    def _collocation_times(self) -> np.ndarray:
        first, span = self.task.t_first - self.task.t_start, self.task.span
        count = self.settings.points
        if self.settings.spacing == "stretched":
            return first * np.expm1(np.linspace(0, math.log1p(span / first), count + 1)[1:])
        spread = np.geomspace if self.settings.spacing == "logarithmic" else np.linspace
        return spread(first, span, count)
