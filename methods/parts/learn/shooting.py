"""Losses that compare a learned model with the observations, through an integrator."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
import torch
import torchdiffeq
from torch import Tensor

from methods.contract import DivergedError
from methods.parts import rosenbrock
from methods.parts.learn.learned_model import STIFF_RTOL, Dynamics, LearnedModel
from methods.parts.learn.recurrence import Recurrence
from problems.solvers.pieces import cut

#: Errors are relative down to this share of a species' peak, and absolute below it.
RELATIVE_DOWN_TO = 1e-3
#: A mesh will do when it is this close to the finest, relatively, in this share of the intervals.
RESOLUTION, RESOLVED_SHARE = 1e-2, 0.9
#: An interval on which the mesh is further off than this gives no usable gradient.
WORST_DEFECT = 0.1
HUBER_WIDTH = 0.1
#: From this share of the training on, the error of a free run counts too, with this weight.
FREE_RUN_FROM, FREE_RUN_WEIGHT = 0.5, 0.01


def _mesh(even: int, graded: int = 0) -> np.ndarray:
    """Even steps over [0, 1], the first of them split into ever shorter ones towards 0."""
    return np.union1d(np.linspace(0, 1, even + 1), 0.25 ** np.arange(graded + 1) / even)


#: From cheap to costly. While the parameters are far off, each interval opens with a fast
#: transient, which the graded steps follow.
MESHES = [_mesh(1), _mesh(2), _mesh(4), _mesh(2, 6), _mesh(4, 10), _mesh(8, 10), _mesh(18, 12)]
#: The judge of the others. It trains nothing, as nothing finer would notice when it fails.
FINEST = _mesh(32, 16)


class Shooting(ABC):
    def __init__(self, model: LearnedModel) -> None:
        self.model = model
        #: Whether the model has moved so far that it should be calibrated before its turn.
        self.is_stale = False
        #: Losses of different stages have different terms, and cannot be compared.
        self.stage = 0
        #: Of the predictions that are made while it trains.
        self.interim_rtol: float | None = STIFF_RTOL

    @abstractmethod
    def calibrate(self, progress: float) -> None:
        """Fit the integration to the model as it is now. `progress` runs from 0 to 1."""

    @abstractmethod
    def loss(self) -> Tensor: ...

    def whole_loss(self) -> float:
        """Over all observations, right after `calibrate`. The best weights are judged by it."""
        with torch.no_grad():
            return self.loss().item()


class SingleShooting(Shooting):
    """The mean square error of one free run per experiment, as in the tutorial."""

    def __init__(self, model: LearnedModel) -> None:
        super().__init__(model)
        self.interim_rtol = None  # it trains on its predictions

    def calibrate(self, progress: float) -> None:
        self.model.check_stiffness()

    def loss(self) -> Tensor:
        model, task = self.model, self.model.task
        states = torch.cat([model.simulate(e.times, e.conditions) for e in task.experiments])
        readings = model.tensor(task.readings)
        errors = (states - readings.nan_to_num()) * model.tensor(task.weights)
        return errors[~readings.isnan()].square().mean()


class MultipleShooting(Shooting):
    """Every interval between observations starts from its first one; all run as one batch.

    It needs exact observations of every species.
    """

    def __init__(self, model: LearnedModel) -> None:
        super().__init__(model)
        task = model.task
        parts, edges = [], []
        for experiment in task.experiments:
            setup, later = task.under(experiment.conditions), experiment.times > task.t_start
            t = np.append(task.t_start, experiment.times[later])
            y = np.vstack([setup.initial, experiment.observations[later]])
            known = np.tile(setup.system.parameter_values, (len(t) - 1, 1))
            parts.append((known, y[:-1], y[1:]))
            switches = model.switches(experiment.conditions, t[-1])
            edges += [_edges(start, end, switches) for start, end in pairwise(t)]
        self.intervals = [model.tensor(np.concatenate(part)) for part in zip(*parts, strict=True)]
        # Intervals with fewer switches than others end in pieces of no length.
        most = max(map(len, edges))
        padded = np.array([np.pad(row, (0, most - len(row)), "edge") for row in edges])
        self.intervals[:0] = model.tensor(padded[:, :-1]), model.tensor(np.diff(padded))
        self.used = self.intervals
        self.recurrence: Recurrence | None = None
        self.mesh = MESHES[-1]
        self.targets = self._logarithmic(self.intervals[-1])

    @torch.no_grad()
    def calibrate(self, progress: float) -> None:
        """Find the cheapest mesh that will do, and shift the targets by its remaining error.

        Without the shift, the network would learn the integrator's error.
        """
        self.model.check_stiffness()
        accurate = self._ends(self.intervals, FINEST)
        solvable = accurate.isfinite().all(dim=1)
        for mesh in MESHES:
            defects = self._ends(self.intervals, mesh) - accurate
            sizes = defects.abs().amax(dim=1)
            if (sizes < RESOLUTION).sum() >= RESOLVED_SHARE * solvable.sum():
                break
        usable = sizes < WORST_DEFECT
        if not usable.any():
            raise DivergedError("no interval between observations can be integrated; guess closer")
        self.mesh = mesh
        self.used = [part[usable] for part in self.intervals]
        self.targets = self._logarithmic(self.used[-1]) + defects[usable]
        if progress >= FREE_RUN_FROM:
            self.stage = 1
            follows = usable.roll(1) & (self.intervals[0][:, 0] > self.model.task.t_start)
            transitions = self._transitions() * follows[usable, None, None]
            self.recurrence = Recurrence(transitions.nan_to_num(0, 0, 0).cpu().numpy())

    def loss(self) -> Tensor:
        misses = self._ends(self.used, self.mesh) - self.targets
        if self.recurrence is None:
            return _huber(misses)
        # Small misses add up over a free run, and this is their sum to first order.
        return _huber(misses) + FREE_RUN_WEIGHT * _huber(self.recurrence(misses))

    @torch.enable_grad()
    def _transitions(self) -> Tensor:
        """How the end of each interval moves with its start, in the units of the loss."""
        starts, lengths, known, first_states, observed = self.used
        first = self._logarithmic(first_states).requires_grad_()
        states = RELATIVE_DOWN_TO * self.model.peak * first.sinh()
        ends = self._ends([starts, lengths, known, states, observed], self.mesh).sum(dim=0)
        rows = [torch.autograd.grad(end, first, retain_graph=True)[0] for end in ends]
        return torch.stack(rows, dim=1)

    def _ends(self, intervals: list[Tensor], mesh: np.ndarray) -> Tensor:
        starts, lengths, known, states, _ = intervals
        for start, length in zip(starts.T, lengths.T, strict=True):
            rows = length.nonzero()[:, 0]
            piece = UnitIntervals(Dynamics(self.model, known[rows]), start[rows], length[rows])
            if len(rows):
                ends = piece.ends(states[rows], mesh, bool(self.model.is_stiff))
                states = states.index_copy(0, rows, ends)
        return self._logarithmic(states)

    def _logarithmic(self, y: Tensor) -> Tensor:
        return torch.asinh(y / (RELATIVE_DOWN_TO * self.model.peak))


def _edges(start: float, end: float, switches: np.ndarray) -> list[float]:
    return [start, *(piece.end for piece in cut(start, np.array([end]), switches, np.inf))]


def _huber(errors: Tensor) -> Tensor:
    return torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), delta=HUBER_WIDTH)


class UnitIntervals:
    """Maps each interval to [0, 1], since the integrators give a whole batch the same times."""

    def __init__(self, dynamics: Dynamics, starts: Tensor, lengths: Tensor) -> None:
        self.dynamics = dynamics
        self.starts = starts
        self.lengths = lengths
        self.autonomous = dynamics.autonomous

    def __call__(self, s: Tensor, y: Tensor) -> Tensor:
        return self.lengths[:, None] * self.dynamics(self._time(s), y)

    def jacobian(self, s: Tensor, y: Tensor) -> Tensor:
        return self.lengths[:, None, None] * self.dynamics.jacobian(self._time(s), y)

    def ends(self, first_states: Tensor, mesh: np.ndarray, is_stiff: bool) -> Tensor:
        """By one step between each two points of the mesh."""
        nodes = first_states.new_tensor(mesh)
        if is_stiff:
            return rosenbrock.odeint(self, first_states, nodes, options={"step_size": 1.0})[-1]
        return torchdiffeq.odeint(self, first_states, nodes, method="rk4")[-1]

    def _time(self, s: Tensor) -> Tensor:
        if self.autonomous:
            return self.starts
        # A hair inside the interval, so that a jump at an observation falls between two.
        return self.starts + self.lengths * s.clamp(1e-9, 1 - 1e-9)
