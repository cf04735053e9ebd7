"""The error of free runs, for observations that are noisy or lack species.

No interval can start from such an observation, and a differentiated free run is slow, as its steps
come one after the other. So a free run is made now and then, without gradients, and its states
become anchors. A training step advances every anchor by one step, as one batch, and adds up the
gaps to the next anchors through the linearised steps. To first order that is the free run itself.
"""

import numpy as np
import torch
from torch import Tensor

from methods.parts.learn.learned_model import Dynamics, LearnedModel, fastest_rates
from methods.parts.learn.readings import ReadingsLoss
from methods.parts.learn.recurrence import Recurrence
from methods.parts.learn.shooting import Shooting, UnitIntervals
from problems.tasks import Experiment

#: The anchors' tolerance tightens while they are further than this share of a peak from a run.
LOOSEST_RTOL, TIGHTEST_RTOL, RESOLUTION = 1e-3, 1e-5, 0.02
#: Far below any noise. Finer, the curve of error against time would cost more than the training.
NOISY_INTERIM_RTOL = 1e-4
MOST_ANCHORS = 2000
ONE_STEP = np.array([0.0, 1.0])
#: rk4 is stable for steps of up to about this many of the fastest time scale.
EXPLICIT_REACH = 2.0
#: New anchors are due when a species is this share of its peak away from the old ones.
STALE_DRIFT = 0.05
#: At first only this share of the observations counts, and after this share of the training all.
FIRST_HORIZON, HORIZON_RAMP = 0.2, 0.4

#: The times and the states of a free run's steps.
Run = tuple[np.ndarray, Tensor]


class AnchoredShooting(Shooting):
    """Each experiment's anchors form a chain. The first is its start, which no step leads to."""

    def __init__(
        self, model: LearnedModel, grow_horizon: bool = True, weights: np.ndarray | float = 1.0
    ) -> None:
        """`weights` multiply the errors, reading by reading."""
        super().__init__(model)
        self.grow_horizon = grow_horizon
        self.terms = ReadingsLoss(model, weights)
        self.horizon, self.rtol = 1.0, LOOSEST_RTOL
        if not model.task.is_exact:
            self.interim_rtol = NOISY_INTERIM_RTOL

    @torch.no_grad()
    def calibrate(self, progress: float) -> None:
        model, self.setups = self.model, self._setups()
        self._place_anchors()
        self.size = self.anchors.abs().amax(dim=0) + 1e-6 * model.floor

        known = self.setups[1][self.owners]
        self.added = model.network_jacobian(self.starts, self.before, known)
        jacobians = model.held_jacobian(self.starts, self.before, known) + self.added
        reach = fastest_rates(jacobians) * self.lengths.cpu().numpy()
        model.is_stiff |= bool(reach.max(initial=0) > EXPLICIT_REACH)

        transitions = np.zeros((*self.anchors.shape, self.anchors.shape[1]))
        transitions[self.later.cpu()] = self._transitions(known).nan_to_num(0, 0, 0).cpu().numpy()
        self.recurrence = Recurrence(transitions)
        self.is_stale, self.first_drift = False, self._drift(*self.setups)
        if (self.first_drift.abs() > RESOLUTION * self.size).any():
            self.rtol = max(self.rtol / 3, TIGHTEST_RTOL)
        if self.grow_horizon:
            self.horizon = FIRST_HORIZON + (1 - FIRST_HORIZON) * progress / HORIZON_RAMP

    def loss(self) -> Tensor:
        # Without needs, no start and no known parameter follows from what is learned.
        initial, known = self._setups() if self.model.task.needs else self.setups
        drift = self._drift(initial, known)
        moved = (drift.detach() - self.first_drift).abs()
        self.is_stale = not bool((moved <= STALE_DRIFT * self.size).all())
        return self.terms((self.anchors + drift)[self.observed], known, self.horizon)

    @torch.no_grad()
    def whole_loss(self) -> float:
        states = (self.anchors + self.first_drift)[self.observed]
        return self.terms(states, self.setups[1], horizon=1.0).item()

    def _place_anchors(self) -> None:
        task = self.model.task
        runs = map(self._run, task.experiments, self.setups[0])
        chains = list(map(self._chain, task.experiments, runs, self.setups[1]))
        times, self.anchors, visits = (torch.cat(part) for part in zip(*chains, strict=True))
        self.observed = torch.repeat_interleave(visits)
        owners = torch.repeat_interleave(visits.new_tensor([len(chain[0]) for chain in chains]))
        is_first = times == task.t_start
        self.firsts, self.later = is_first.nonzero()[:, 0], (~is_first).nonzero()[:, 0]
        self.owners, self.before = owners[self.later], self.anchors[self.later - 1]
        self.starts = times[self.later - 1]
        self.lengths = times[self.later] - self.starts

    def _setups(self) -> tuple[Tensor, Tensor]:
        """The initial values and the parameters, with a row per experiment."""
        task, constants = self.model.task, self.model.constants()
        initial, known = zip(*(task.setup(e, constants) for e in task.experiments), strict=True)
        return torch.stack(initial), torch.stack(known)

    def _drift(self, initial: Tensor, known: Tensor) -> Tensor:
        reached = self.anchors.index_copy(0, self.firsts, initial)
        reached = reached.index_copy(0, self.later, self._advance(self.before, known[self.owners]))
        return self.recurrence(reached - self.anchors)

    def _run(self, experiment: Experiment, initial: Tensor) -> Run:
        model, start = self.model, self.model.task.t_start
        found = {start: initial.cpu().numpy()}
        if experiment.times[-1] > start:
            model.stiff_run(
                np.array([start, experiment.times[-1]]),
                model.task.conditions_of(experiment, model.constants().cpu().numpy()),
                self.rtol,
                max_num_steps=MOST_ANCHORS,
                on_step=found.__setitem__,
            )
        return np.array(list(found)), model.tensor(np.array(list(found.values())))

    def _chain(self, experiment: Experiment, run: Run, known: Tensor) -> tuple[Tensor, ...]:
        """The times and states of a free run's steps and of the observations, and how many rows of
        observations each has."""
        model, (nodes, states) = self.model, run
        times = np.union1d(nodes, experiment.times)
        last = np.searchsorted(nodes, times, side="right") - 1
        t, y = model.tensor(nodes[last]), states[last]
        known = known.expand(len(times), -1)
        dynamics = Dynamics(model, known, model.network_jacobian(t, y, known))
        y = UnitIntervals(dynamics, t, model.tensor(times) - t).ends(y, ONE_STEP, is_stiff=True)
        visits = np.bincount(np.searchsorted(times, experiment.times), minlength=len(times))
        return model.tensor(times), y, model.tensor(visits).long()

    def _advance(self, states: Tensor, known: Tensor) -> Tensor:
        steps = UnitIntervals(Dynamics(self.model, known, self.added), self.starts, self.lengths)
        return steps.ends(states, ONE_STEP, bool(self.model.is_stiff))

    @torch.enable_grad()
    def _transitions(self, known: Tensor) -> Tensor:
        """How the end of each step moves with its start."""
        first = self.before.clone().requires_grad_()
        ends = self._advance(first, known).sum(dim=0)
        return torch.stack(
            [torch.autograd.grad(e, first, retain_graph=True)[0] for e in ends], dim=1
        )
