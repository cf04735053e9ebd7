import math
from collections.abc import Callable, Iterator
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
from problems.cubics import cubic_terms
from problems.tasks import EmulateTask

#: At first only errors in the stretched states count. Those in shares of a peak, which grow
#: exponentially with them, come in over this share of the steps.
PLAIN_ERRORS_BY = 0.5
#: From this share of the steps on, half of the states are the network's own last step, so that it
#: learns to mend its errors.
OWN_STATES_FROM = 0.3
#: The shares of the examples that are one step of the grid, and a part of one, as between the
#: scored times. The others have any length.
ON_THE_GRID, PART_OF_A_STEP = 0.5, 0.15
#: Below this share of its peak, a species is interpolated in relative terms.
TRACE = 0.01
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
        self.knots, self.states = (
            self.task.resolved_times,
            self.task.resolved_states(self.task.train),
        )

    def batches(self, size: int, at_once: int) -> Iterator[tuple[Tensor, ...]]:
        while True:
            parts = (part.to(self.model.floor.device) for part in self._draw(size * at_once))
            yield from zip(*(part.split(size) for part in parts), strict=True)

    def _draw(self, count: int) -> list[Tensor]:
        model, times, states = self.model, self.task.times, self.task.train.states
        random = self.generator
        rows, now = random.integers(len(states), size=count), self._starts(count)
        dt = np.exp(random.uniform(math.log(model.shortest), math.log(model.longest), count))
        kind = random.random(count)
        ends = np.where(kind < ON_THE_GRID, times[now + 1], np.minimum(times[now] + dt, times[-1]))
        is_part = kind > 1 - PART_OF_A_STEP
        ends[is_part] = self._any_times(int(is_part.sum()))
        now[is_part] = np.searchsorted(times, ends[is_part]) - 1
        # Traces leave zero too steeply to be interpolated in the first interval.
        before, ends = np.maximum(now - 1, 0), np.maximum(ends, self.knots[1])
        parts = [states[rows, before], states[rows, now], self.parameters[rows][:, model.varied]]
        parts += [times[now] - times[before], ends - times[now], self._at(rows, ends)]
        # A rollout adds up its steps' errors, so a long step may be off by more than a short one.
        lengths = (np.interp(ends, times, np.arange(len(times))) - now).clip(min=0.3)
        return [torch.tensor(part) for part in [*parts, lengths]]

    def _starts(self, count: int) -> np.ndarray:
        """Early ones more often, as their errors last longest."""
        return (self.generator.random(count) ** 2 * (len(self.task.times) - 1)).astype(int)

    def _any_times(self, count: int) -> np.ndarray:
        """As dense as the examples' times."""
        last = len(self.knots) - 1
        return np.interp(self.generator.uniform(1, last, count), np.arange(last + 1), self.knots)

    def _at(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """By cubics, which for traces go through the network's stretched states."""
        floor = self.model.floor.cpu().numpy()

        def cubic(first: int, stretch: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            terms = cubic_terms(np, self.knots[first:], t, None if first else self.task.tau)
            parts = [stretch(self.states[rows, first + i]) * own[:, None] for i, own in terms]
            return np.sum(parts, axis=0)

        plain = cubic(0, lambda y: y)
        traces = floor * np.sinh(cubic(1, lambda y: np.arcsinh(y / floor)))
        return np.where(np.maximum(abs(plain), abs(traces)) < TRACE * self.task.peak, traces, plain)
