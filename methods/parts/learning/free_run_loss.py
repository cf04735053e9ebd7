"""The error of free runs, for observations that are noisy or lack species.

No interval can start from such an observation, and a differentiated free run is slow, as its steps
come one after the other. So a free run is made now and then, without gradients, and its states
become anchors. A training step advances every anchor by one step, as one batch, and adds up the
gaps to the next anchors through the linearised steps. To first order that is the free run itself.
"""

import math

import numpy as np
import torch
from torch import Tensor

from methods.parts.learning.learned_model import Dynamics, LearnedModel, fastest_rates
from methods.parts.learning.recurrence import Recurrence
from methods.parts.learning.shooting import Shooting, UnitIntervals
from problems.tasks import Experiment

#: The anchors' tolerance tightens while they are further than this share of a peak from a run.
LOOSEST_RTOL, TIGHTEST_RTOL, RESOLUTION = 1e-3, 1e-5, 0.02
MOST_ANCHORS = 2000
ONE_STEP = np.array([0.0, 1.0])
#: rk4 is stable for steps of up to about this many of the fastest time scale.
EXPLICIT_REACH = 2.0
#: New anchors are due when a species is this share of its peak away from the old ones.
STALE_DRIFT = 0.05
#: At first only this share of the observations counts, and after this share of the training all.
FIRST_HORIZON, HORIZON_RAMP = 0.2, 0.4


class AnchoredShooting(Shooting):
    def __init__(self, model: LearnedModel, grow_horizon: bool = True) -> None:
        super().__init__(model)
        task = model.task
        self.grow_horizon = grow_horizon
        readings = np.concatenate(
            [e.observations[e.times > task.t_start] for e in task.experiments]
        )
        weights = task.weights * ~np.isnan(readings)
        # One factor for all species: it sets the size of the loss, and not its minimum.
        weights /= (weights * task.peak).max() * math.sqrt(np.count_nonzero(weights))
        self.readings, self.weights = model.tensor(np.nan_to_num(readings)), model.tensor(weights)
        counts = [np.count_nonzero(e.times > task.t_start) for e in task.experiments]
        self.lateness = model.tensor(np.concatenate([np.arange(n) / n for n in counts]))
        self.horizon, self.rtol = 1.0, LOOSEST_RTOL

    @torch.no_grad()
    def calibrate(self, progress: float) -> None:
        model = self.model
        parts = zip(*map(self._steps, model.task.experiments), strict=True)
        self.starts, self.lengths, self.known, self.before, self.after, visits = map(
            torch.cat, parts
        )
        self.observed = torch.repeat_interleave(visits)
        self.size = self.after.abs().amax(dim=0) + 1e-6 * model.floor

        self.added = model.network_jacobian(self.starts, self.before, self.known)
        jacobians = model.held_jacobian(self.starts, self.before, self.known) + self.added
        reach = fastest_rates(jacobians) * self.lengths.cpu().numpy()
        model.is_stiff |= bool(reach.max() > EXPLICIT_REACH)

        follows = self.starts > model.task.t_start
        transitions = self._transitions() * follows[:, None, None]
        self.recurrence = Recurrence(transitions.nan_to_num(0, 0, 0).cpu().numpy())
        self.is_stale, self.first_drift = False, self._drift()
        if (self.first_drift.abs() > RESOLUTION * self.size).any():
            self.rtol = max(self.rtol / 3, TIGHTEST_RTOL)
        if self.grow_horizon:
            self.horizon = FIRST_HORIZON + (1 - FIRST_HORIZON) * progress / HORIZON_RAMP

    def loss(self) -> Tensor:
        drift = self._drift()
        moved = (drift.detach() - self.first_drift).abs()
        self.is_stale = not bool((moved <= STALE_DRIFT * self.size).all())
        return self._squares(self.after + drift)[self.lateness < self.horizon].sum()

    def whole_loss(self) -> float:
        return self._squares(self.after + self.first_drift).sum().item()

    def _drift(self) -> Tensor:
        return self.recurrence(self._advance(self.before) - self.after)

    def _squares(self, states: Tensor) -> Tensor:
        return ((states[self.observed] - self.readings) * self.weights).square().sum(dim=1)

    def _steps(self, experiment: Experiment) -> tuple[Tensor, ...]:
        """The steps of a free run, split at the observations, and how many readings end each."""
        model, start = self.model, self.model.task.t_start
        found = {start: model.tensor(model.task.under(experiment.conditions).initial)}
        model.stiff_run(
            np.array([start, experiment.times[-1]]),
            experiment.conditions,
            self.rtol,
            max_num_steps=MOST_ANCHORS,
            on_step=found.__setitem__,
        )
        nodes, states = np.array(list(found)), torch.stack(list(found.values()))
        times = np.union1d(nodes, experiment.times)
        last = np.searchsorted(nodes, times, side="right") - 1
        t, y = model.tensor(nodes[last]), states[last]
        known = model.known(experiment.conditions).expand(len(times), -1)
        dynamics = Dynamics(model, known, model.network_jacobian(t, y, known))
        t, since = model.tensor(times), model.tensor(times - nodes[last])
        y = UnitIntervals(dynamics, t - since, since).ends(y, ONE_STEP, is_stiff=True)
        visits = np.bincount(np.searchsorted(times, experiment.times), minlength=len(times))
        return t[:-1], t.diff(), known[1:], y[:-1], y[1:], model.tensor(visits[1:]).long()

    def _advance(self, states: Tensor) -> Tensor:
        dynamics = Dynamics(self.model, self.known, self.added)
        steps = UnitIntervals(dynamics, self.starts, self.lengths)
        return steps.ends(states, ONE_STEP, bool(self.model.is_stiff))

    @torch.enable_grad()
    def _transitions(self) -> Tensor:
        """How the end of each step moves with its start."""
        first = self.before.clone().requires_grad_()
        ends = self._advance(first).sum(dim=0)
        return torch.stack(
            [torch.autograd.grad(e, first, retain_graph=True)[0] for e in ends], dim=1
        )
