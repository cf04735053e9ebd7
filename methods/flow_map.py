import itertools
import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from methods.contract import Method, Monitor, Profiles
from methods.parts.descent import Descent
from methods.parts.emulation.step_map import StepMap
from methods.parts.emulator import loss_weights
from methods.parts.networks import Hidden
from problems.tasks import EmulateTask

#: At first only errors in the stretched states count. Those in shares of a peak, which grow
#: exponentially with them, come in over this share of the steps.
PLAIN_ERRORS_BY = 0.5
#: From this share of the steps on, half of the states are the network's own last step, so that it
#: learns to mend its errors.
OWN_STATES_FROM = 0.3
#: The share of the examples that is one step of the grid; the others have any length.
ON_THE_GRID = 0.5
#: Pairs are drawn for this many steps at once.
STEPS_PER_DRAW = 100


class FlowMap(Method):
    """A network takes a state and a time step to the next state, as a flow solver would call it."""

    name = "flow-map"
    track = "emulate"
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 10}}

    hidden: Hidden = "64x4"
    steps: PositiveInt = 16_000
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-3

    def declines(self, task: EmulateTask) -> str | None:
        is_forced = task.system.depends_on_time
        return "the rates depend on time, which is no input of a flow map" if is_forced else None

    def build(self, task: EmulateTask) -> StepMap:
        return StepMap(task, self.hidden)

    def fit(self, task: EmulateTask, monitor: Monitor) -> StepMap:
        model = self.build(task).to(monitor.device)
        pairs = Pairs(model, np.random.default_rng(monitor.seed))
        batches = pairs.batches(self.batch, min(STEPS_PER_DRAW, self.steps))
        plain = torch.tensor(loss_weights(task), device=monitor.device)
        stretched = model.moves / model.half_width[: len(plain)]
        half = slice(self.batch // 2)

        def loss_at(step: int) -> Tensor:
            progress = step / self.steps
            before, y, parameters, gap, dt, wanted, lengths = next(batches)
            if progress >= OWN_STATES_FROM:
                with torch.no_grad():
                    y[half] = model.advance(before[half], parameters[half], gap[half]).state
            new = model.advance(y, parameters, dt)
            errors = [
                (new.state - wanted) * (plain * min(progress / PLAIN_ERRORS_BY, 1) ** 2),
                (new.raw - model.stretched(wanted)) * stretched,
            ]
            sizes = torch.cat(errors, dim=1).norm(dim=1) / lengths.sqrt()
            # The mean keeps the many easy steps free of bias; the squares heed the few hard ones.
            loss = sizes.mean() + sizes.square().mean().sqrt()
            monitor.log(loss.item())
            return loss

        descent = Descent(model.parameters(), self.steps, self.learning_rate)
        descent.train(monitor.steps(self.steps, model), loss_at, monitor)
        return model


class Pairs:
    """States of the training trajectories, each with one before it and one a time step later."""

    def __init__(self, model: StepMap, generator: np.random.Generator) -> None:
        self.model, self.generator, self.task = model, generator, model.task
        self.parameters = self.task.starts(self.task.box.names, self.task.train.values)[1]

    def batches(self, size: int, at_once: int) -> Iterator[tuple[Tensor, ...]]:
        while True:
            parts = (part.to(self.model.floor.device) for part in self._draw(size * at_once))
            yield from zip(*(part.split(size) for part in parts), strict=True)

    def _draw(self, count: int) -> list[Tensor]:
        model, times, states = self.model, self.task.times, self.task.train.states
        random = self.generator
        rows, now = random.integers(len(states), size=count), self._starts(count)
        before = np.maximum(now - 1, 0)
        dt = np.exp(random.uniform(math.log(model.shortest), math.log(model.longest), count))
        ends = np.minimum(times[now] + dt, times[-1])
        # Before the first scored time there are no states to interpolate.
        ends = np.where(
            (random.random(count) < ON_THE_GRID) | (ends < times[1]), times[now + 1], ends
        )
        parts = [states[rows, before], states[rows, now], self.parameters[rows][:, model.varied]]
        parts += [times[now] - times[before], ends - times[now], self._at(rows, ends)]
        # A rollout adds up its steps' errors, so a long step may be off by more than a short one.
        lengths = (np.interp(ends, times, np.arange(len(times))) - now).clip(min=0.3)
        return [torch.tensor(part) for part in [*parts, lengths]]

    def _starts(self, count: int) -> np.ndarray:
        """Early ones more often, as their errors last longest."""
        return (self.generator.random(count) ** 2 * (len(self.task.times) - 1)).astype(int)

    def _at(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """By cubics through four points of the grid, in the network's stretched states."""
        times, floor = self.task.times, self.model.floor.cpu().numpy()
        index = (np.searchsorted(times, t) - 2).clip(1, len(times) - 4)[:, None] + np.arange(4)
        shares = np.ones(index.shape)
        for i, j in itertools.permutations(range(4), 2):
            shares[:, i] *= (t - times[index[:, j]]) / (times[index[:, i]] - times[index[:, j]])
        z = np.arcsinh(self.task.train.states[rows[:, None], index] / floor)
        return floor * np.sinh(np.einsum("rk,rks->rs", shares, z))
