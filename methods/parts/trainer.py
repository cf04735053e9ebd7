"""The trainer that all PINNs share. A new PINN overrides `sample` or `loss`."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from methods.contract import Monitor
from methods.parts.soap import DESCENTS
from methods.parts.solve.pinn.compiled_system import for_training
from methods.parts.solve.pinn.nodes import ThroughNodes
from methods.parts.solve.pinn.preconditioner import Preconditioner
from methods.parts.solve.pinn.residuals import (
    FullResiduals,
    Pullback,
    ReducedResiduals,
    Residuals,
    ThroughNumpy,
)
from methods.parts.solve.pinn.roots import Roots
from methods.parts.solve.pinn.settings import PinnSettings
from methods.parts.solve.pinn.trajectory import Trajectory
from problems.qssa.reduction import Reduction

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

        #: Collocation points, as a column of times since the start. They stay as they are.
        self.times = torch.tensor(self._collocation_times(), device=monitor.device)[:, None]
        self.inputs, self.factors = self._factors()
        # Only a large batch in double precision gains by them.
        is_large = self.as_authors and settings.batch >= settings.points
        self.nodes = ThroughNodes(trajectory.network, self.inputs) if is_large else None
        self.initial = task.initial[trajectory.slow]
        weights = [settings.species_weights.get(task.species[i], 1.0) for i in trajectory.slow]
        self.species_weights = settings.loss_scale * torch.tensor(weights).to(self.times)

        model = replace(task, system=for_training(task.system, settings.steps))
        times = task.t_start + self.times[:, 0].cpu().numpy()
        self.roots = None
        self.fallbacks: dict[int, dict[str, Tensor]] = {}
        self.turns_to_keep = 0
        if trajectory.reduction:
            reduction = Reduction(model, settings.qss_species(task))
            self.roots = Roots(reduction, times, trajectory.predict(times)[:, reduction.fast])
        self.preconditioner = (
            Preconditioner(trajectory, self.times, model.system, self.roots, settings.settle)
            if settings.precondition
            else None
        )
        self.equations: Residuals = self.preconditioner or (
            ReducedResiduals(self.roots, self._units())
            if self.roots
            else FullResiduals(model, times, self._units())
        )
        self.descent = DESCENTS[settings.optimiser](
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
        edges = np.arange(count + 1) * horizon // count
        offsets = torch.rand(count, dtype=torch.float64).numpy() * (edges[1:] - edges[:-1])
        return torch.from_numpy(edges[:-1] + offsets.astype(int))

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
        points = torch.as_tensor(points)
        network, nodes = self.trajectory.network, self.nodes
        outputs = nodes.with_slope(points) if nodes else network.with_slope(self.inputs[points])
        return ThroughNumpy.apply(self._of_outputs, points.cpu().numpy(), *outputs)

    def _of_outputs(
        self, rows: np.ndarray, value: np.ndarray, slope: np.ndarray
    ) -> tuple[np.ndarray, Pullback]:
        a, b, c = self.factors[:, rows]
        y = self.initial + a * value
        if self.trajectory.is_folded:
            y, (a, b, c) = np.abs(y), np.sign(y) * (a, b, c)
        residuals, of_trajectory = self.equations(rows, y, b * value + c * slope)

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_y, by_rate = of_trajectory(gradient)
            return (a * by_y + b * by_rate).astype(value.dtype), (c * by_rate).astype(value.dtype)

        return residuals, pullback

    def _factors(self) -> tuple[Tensor, np.ndarray]:
        """The trajectory's. The points on the bridge out of a singular start move to its end."""
        trajectory, bridge = self.trajectory, 0.0
        if trajectory.reduction and trajectory.reduction.starts_singular:
            bridge = CLEAR_OF_SINGULARITY * trajectory.tau.item()
            self.times.clamp_(min=bridge)
        inputs, (a, b, c) = trajectory.factors(self.times)
        # There the rate is (y - y0) / t. Left without a residual, the initial values would drift.
        is_bridged = self.times == bridge
        factors = [a, torch.where(is_bridged, a / self.times, b), torch.where(is_bridged, 0, c)]
        return inputs, torch.stack(factors).cpu().numpy()

    def _units(self) -> np.ndarray:
        """Of the residuals. A species that never changes has no scale and no residual."""
        tau, scale = self.trajectory.tau, self.trajectory.scale
        units = ((tau + self.times) * torch.where(scale > 0, 1 / scale, 0)).cpu().numpy()
        return np.ones_like(units) if self.as_authors else units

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
