from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from methods.contract import Monitor, SearchSpace
from methods.parts.emulate.alignment import AlignedClock, main_transition, read_at
from methods.parts.emulate.box_emulator import BoxEmulator
from methods.parts.emulate.modes import PrincipalModes
from methods.parts.emulate.regression import Regression
from methods.parts.emulator import loss_weights
from methods.parts.networks import Hidden, perceptron
from problems.cubics import cubic_terms
from problems.tasks import EmulateTask, Examples

#: In the states of the trajectories that are predicted together.
CHUNK_NUMBERS = 1_600_000
#: An error in the log of a transition's width counts this much beside one in its centre.
WIDTH_SHARE = 1e-3
#: Each knot counts as the share of the scored times that it stands for, plus this of the mean.
EVEN_SHARE = 0.1
#: Of a budget of time. The examples are aligned before the second network starts.
TIMER_SHARE = 0.42


class AlignedModes(BoxEmulator):
    #: The first is the mean. They hold changes at even readings of an `AlignedClock`.
    modes: Tensor
    #: The examples' first step. Log time is log(1 + time since the start / tau).
    tau: Tensor
    #: The mean and the spread of the timer's outputs.
    timer_scale: Tensor

    def __init__(self, task: EmulateTask, method: "AlignedNet") -> None:
        super().__init__(task)
        self.timer = perceptron(len(task.box.names), method.timer, 2, nn.SiLU)
        self.branch = perceptron(len(task.box.names), method.hidden, method.modes, nn.SiLU)
        self.register_buffer("modes", torch.empty(0, dtype=torch.float32))
        self.register_buffer("tau", torch.tensor(task.resolved_times[1] - task.t_start))
        self.register_buffer("timer_scale", torch.ones(2, 2, dtype=torch.float64))

    def log_time(self, times: Tensor) -> Tensor:
        return (1 + (times - self.task.t_start) / self.tau).log()

    def clock(self, x: Tensor) -> AlignedClock:
        mean, spread = self.timer_scale
        centres, log_widths = (mean + spread * self.timer(x.float())).split(1, dim=1)
        return AlignedClock(centres, log_widths.exp(), (1 + self.task.span / self.tau).log())

    def states(self, values: Tensor, times: Tensor) -> Tensor:
        x, (_, knots, species) = self.scaled(values), self.modes.shape
        modes = self.modes.flatten(1)
        table = torch.addmm(modes[0], self.branch(x.float()), modes[1:]).view(-1, knots, species)
        table += self.initial(values)[:, None]
        return read_at(table, self.clock(x).reading(self.log_time(times)).float())

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        numbers = max(len(times), self.modes.shape[1]) * len(self.task.species)
        return self.predict_in_chunks(times, values, 1 + CHUNK_NUMBERS // numbers)

    def parameter_count(self) -> int:
        return super().parameter_count() + self.modes.numel()


class AlignedNet(Regression):
    """One network times the main transition, and one weights modes of time aligned on it.

    The transition is the mean of a trajectory's log time, weighted by the fourth power of its
    speed, so it needs no temperature. Only the sharpest front is aligned. Each network gets half of
    the `steps`.
    """

    name = "aligned-net"
    networks = 2
    search_space: ClassVar[SearchSpace] = {
        **Regression.search_space,
        "timer": ["32x3", "48x3", "64x3", "128x2"],
    }

    #: The layers of the network that predicts the transition's time and width.
    timer: Hidden = "64x3"
    hidden: Hidden = "96x3"
    steepness: PositiveFloat = 1.5
    #: The most principal components.
    modes: Annotated[int, Field(ge=1, le=2000)] = 64
    #: The steps of the aligned grid on either side of the transition.
    intervals: Annotated[int, Field(ge=3, le=2000)] = 48

    def build(self, task: EmulateTask) -> AlignedModes:
        return AlignedModes(task, self)

    def fit(self, task: EmulateTask, monitor: Monitor) -> AlignedModes:
        model = self.build(task).to(monitor.device)
        self._fit_timer(model, monitor)
        readings = torch.arange(-self.intervals, self.intervals + 1).double() / self.intervals
        sizes = _knot_sizes(model, readings)

        def weighted(examples: Examples) -> np.ndarray:
            states = _aligned(model, examples, readings)
            return (states - states[:, :1]) * sizes.numpy()

        def set_modes(modes: Tensor) -> None:
            model.modes = (modes / sizes).to(model.modes)

        principal = PrincipalModes(task, self.modes, weighted, np.ones(len(readings), bool))
        self.fit_weights(model.branch, model, principal, set_modes, monitor)
        return model

    def _fit_timer(self, model: AlignedModes, monitor: Monitor) -> None:
        task, weights, tau = model.task, loss_weights(model.task), model.tau.item()
        found = [
            main_transition(np.log1p((times - task.t_start) / tau), states * weights)
            for times, states in task.trajectories(task.train)
        ]
        centres, widths, importance = torch.tensor(found).T
        wanted = torch.stack([centres, widths.log()], dim=1)
        mean, spread = wanted.mean(dim=0), wanted.std(dim=0) + 1e-12
        model.timer_scale.copy_(torch.stack([mean, spread]))
        sizes = spread * torch.tensor([1, WIDTH_SHARE])
        x, by_row = model.inputs(task.train), importance / importance.mean()
        wanted = (wanted - mean) / spread
        self.regress(model.timer, x, wanted, sizes, monitor, None, by_row, TIMER_SHARE)


@torch.no_grad()
def _aligned(model: AlignedModes, examples: Examples, readings: Tensor) -> np.ndarray:
    """By the timer's clock and not the true one, so that the modes make up for its faults."""
    task = model.task
    log_times = model.clock(model.inputs(examples)).log_times(readings.to(model.tau))
    wanted = task.t_start + (model.tau * log_times.expm1()).cpu().numpy().clip(0, task.span)
    wanted[:, 0] = task.t_start
    found = []
    for (times, states), at in zip(task.trajectories(examples), wanted, strict=True):
        terms = cubic_terms(np, times, at, task.tau)
        found.append(sum(states[index] * share[:, None] for index, share in terms))
    return np.array(found)


@torch.no_grad()
def _knot_sizes(model: AlignedModes, readings: Tensor) -> Tensor:
    """A column of weights for the errors at the aligned knots."""
    scored = model.log_time(torch.tensor(model.task.times).to(model.tau))
    readings_of_grid = model.clock(model.inputs(model.task.train)).reading(scored).cpu()
    counts = torch.histc(readings_of_grid, len(readings), -1, 1)
    return (counts / counts.mean() + EVEN_SHARE).sqrt()[:, None]
