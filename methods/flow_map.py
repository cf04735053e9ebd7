import itertools
import math
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from methods.contract import Method, Monitor, Profiles
from methods.parts.descent import Descent, rate_factor
from methods.parts.emulator import loss_weights
from methods.parts.networks import Hidden
from methods.parts.step_map import StepMap
from problems.tasks import EmulateTask

WARM_UP = 0.02
#: Errors in a species' logarithm count this much, beside those in shares of its peak.
RELATIVE_WEIGHT = 0.1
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
    steps: PositiveInt = 24_000
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-3

    def declines(self, task: EmulateTask) -> str | None:
        is_forced = task.system.depends_on_time
        return "the rates depend on time, which is no input of a flow map" if is_forced else None

    def build(self, task: EmulateTask) -> StepMap:
        return StepMap(task, self.hidden)

    def fit(self, task: EmulateTask, monitor: Monitor) -> StepMap:
        pairs = Pairs(model := self.build(task), np.random.default_rng(monitor.seed))
        model.to(monitor.device)
        weights = torch.tensor(loss_weights(task), device=monitor.device)
        relative = RELATIVE_WEIGHT * model.moves / model.half_width[: len(weights)]
        descent = Descent(model.parameters())
        for step in monitor.steps(self.steps, model):
            if step % STEPS_PER_DRAW == 0:
                drawn = pairs.draw(self.batch * min(STEPS_PER_DRAW, self.steps))
                batches = zip(
                    *(part.to(monitor.device).split(self.batch) for part in drawn), strict=True
                )
            before, y, parameters, gap, dt, wanted = next(batches)
            # Half of the states are the network's own last step, so it learns to mend its errors.
            with torch.no_grad():
                half = len(y) // 2
                own = model.advance(before[:half], parameters[:half], gap[:half])[0]
                y = torch.cat([own, y[half:]])
            new = model.advance(y, parameters, dt)[0]
            errors = [
                (new - wanted) * weights,
                (model.stretched(new) - model.stretched(wanted)) * relative,
            ]
            loss = torch.cat(errors, dim=1).norm(dim=1).mean()
            monitor.log(loss.item())
            rate = rate_factor("cosine", step / self.steps) * min(
                (step + 1) / (WARM_UP * self.steps), 1
            )
            descent.step(loss, self.learning_rate * rate)
        return model


class Pairs:
    """States of the training trajectories, each with one before it and one a time step later."""

    def __init__(self, model: StepMap, generator: np.random.Generator) -> None:
        self.model, self.generator, self.task = model, generator, model.task
        self.parameters = self.task.starts(self.task.box.names, self.task.train.values)[1]

    def draw(self, count: int) -> list[Tensor]:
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
        return [torch.tensor(part) for part in parts]

    def _starts(self, count: int) -> np.ndarray:
        """Early ones more often, as their errors last longest."""
        return (self.generator.random(count) ** 1.5 * (len(self.task.times) - 1)).astype(int)

    def _at(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """By cubics through four points of the grid, in the network's stretched states."""
        times, floor = self.task.times, self.model.floor.cpu().numpy()
        index = (np.searchsorted(times, t) - 2).clip(1, len(times) - 4)[:, None] + np.arange(4)
        shares = np.ones(index.shape)
        for i, j in itertools.permutations(range(4), 2):
            shares[:, i] *= (t - times[index[:, j]]) / (times[index[:, i]] - times[index[:, j]])
        z = np.arcsinh(self.task.train.states[rows[:, None], index] / floor)
        return floor * np.sinh(np.einsum("rk,rks->rs", shares, z))
