import math
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.emulate.step_map import StepMap
from methods.parts.emulate.step_network import StepNetwork
from methods.parts.emulator import loss_weights
from methods.parts.networks import Hidden
from methods.parts.soap import SoapDescent
from problems.cubics import cubic_terms
from problems.tasks import EmulateTask

#: At first only errors in the stretched states count. Those in shares of a peak, which grow
#: exponentially with them, come in over this share of the steps.
PLAIN_ERRORS_BY = 0.5
#: From this share of the steps on, half of the states are the network's own last step, so that it
#: learns to mend its errors.
OWN_STATES_FROM = 0.3
#: The share of the examples that is one step of the grid; the others have any length.
ON_THE_GRID = 0.5
#: The share of the training that goes to steps which end between the scored times.
FOR_PARTS = 0.125
#: Below this share of its peak, a species is interpolated in relative terms.
TRACE = 0.01
#: Pairs are drawn for this many steps at once.
STEPS_PER_DRAW = 20

#: From a count to that many pairs, as the columns of a batch.
Draw = Callable[[int], list[np.ndarray]]


class FlowMap(Method):
    """A network takes a state and a time step to the next state, as a flow solver would call it.

    It works in `asinh(y / floor)`, and is scored on a rollout over the whole grid. Any other time
    gets a last step of its own. Half of its training states are its own previous step.
    """

    name = "flow-map"
    track = "emulate"
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 4}}
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["48x3", "64x3", "64x4", "96x3", "96x4"],
        "batch": [64, 128, 256, 512],
        "learning_rate": Between(2e-3, 4e-2),
    }

    hidden: Hidden = "64x4"
    steps: PositiveInt = 4000
    batch: PositiveInt = 256
    #: A higher rate is more accurate on smooth problems, but a few rollouts of an ignition run
    #: wild.
    learning_rate: PositiveFloat = 7e-3

    def declines(self, task: EmulateTask) -> str | None:
        is_forced = task.system.depends_on_time
        return "the rates depend on time, which is no input of a flow map" if is_forced else None

    def build(self, task: EmulateTask) -> StepMap:
        return StepMap(task, self.hidden)

    def fit(self, task: EmulateTask, monitor: Monitor) -> StepMap:
        model = self.build(task).to(monitor.device)
        pairs = Pairs(model, np.random.default_rng(monitor.seed))
        for_parts = int(FOR_PARTS * self.steps) if model.is_split.any() else 0
        whole = self.steps - for_parts
        self._train(model, model.whole, pairs.whole_steps, whole, whole / self.steps, monitor)
        if for_parts:
            self._train(model, model.part, pairs.part_steps, for_parts, 1.0, monitor)
        return model

    def _train(
        self,
        model: StepMap,
        network: StepNetwork,
        draw: Draw,
        steps: int,
        share_of_time: float,
        monitor: Monitor,
    ) -> None:
        batches = _batches(draw, self.batch, min(STEPS_PER_DRAW, steps), monitor.device)
        plain = torch.tensor(loss_weights(model.task), device=monitor.device)
        stretched = network.moves / network.half_width[: len(plain)]
        half = slice(self.batch // 2)

        def loss_at(step: int) -> Tensor:
            progress = monitor.progress
            before, y, parameters, gap, dt, wanted, lengths = next(batches)
            if progress >= OWN_STATES_FROM:
                with torch.no_grad():
                    y[half] = model.whole.advance(before[half], parameters[half], gap[half]).state
            new = network.advance(y, parameters, dt)
            errors = [
                (new.state - wanted) * (plain * min(progress / PLAIN_ERRORS_BY, 1) ** 2),
                (new.raw - network.stretched(wanted)) * stretched,
            ]
            sizes = torch.cat(errors, dim=1).norm(dim=1) / lengths.sqrt()
            # The mean keeps the many easy steps free of bias; the squares heed the few hard ones.
            loss = sizes.mean() + sizes.square().mean().sqrt()
            monitor.log(loss.item())
            return loss

        loop = monitor.steps(steps, model if network is model.whole else None, share_of_time)
        SoapDescent(network.parameters(), steps, self.learning_rate).train(loop, loss_at, monitor)


def _batches(
    draw: Draw, size: int, at_once: int, device: torch.device
) -> Iterator[tuple[Tensor, ...]]:
    while True:
        parts = (torch.tensor(part, device=device) for part in draw(size * at_once))
        yield from zip(*(part.split(size) for part in parts), strict=True)


class Pairs:
    """States of the training trajectories, each with one before it and one a time step later."""

    def __init__(self, model: StepMap, generator: np.random.Generator) -> None:
        self.model, self.generator, self.task = model, generator, model.task
        self.parameters = self.task.starts(self.task.box.names, self.task.train.values)[1]
        self.knots, self.states = (
            self.task.resolved_times,
            self.task.resolved_states(self.task.train),
        )
        self.trace = TRACE * self.task.peak

    def whole_steps(self, count: int) -> list[np.ndarray]:
        network, times, random = self.model.whole, self.task.times, self.generator
        # Early ones more often, as their errors last longest.
        now = (random.random(count) ** 2 * (len(times) - 1)).astype(int)
        dt = np.exp(random.uniform(math.log(network.shortest), math.log(network.longest), count))
        ends = np.minimum(times[now] + dt, times[-1])
        is_on_grid = (random.random(count) < ON_THE_GRID) | (ends < times[1])
        return self._pairs(now, np.where(is_on_grid, times[now + 1], ends))

    def part_steps(self, count: int) -> list[np.ndarray]:
        """From a scored time into an interval that is split, as densely as the examples' times."""
        knots, random = self.knots, self.generator
        steps = np.searchsorted(self.task.times, knots[:-1], side="right") - 1
        # Traces leave zero too steeply to be interpolated in the first interval.
        left = 1 + random.choice(np.flatnonzero(self.model.is_split[steps[1:]]), count)
        return self._pairs(steps[left], random.uniform(knots[left], knots[left + 1]))

    def _pairs(self, now: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
        model, times, states = self.model, self.task.times, self.task.train.states
        rows, before = self.generator.integers(len(states), size=len(now)), np.maximum(now - 1, 0)
        parts = [states[rows, before], states[rows, now], self.parameters[rows][:, model.varied]]
        wanted, is_between = states[rows, now + 1], ends != times[now + 1]
        wanted[is_between] = self._at(rows[is_between], ends[is_between])
        parts += [times[now] - times[before], ends - times[now], wanted]
        # A rollout adds up its steps' errors, so a long step may be off by more than a short one.
        lengths = (np.interp(ends, times, np.arange(len(times))) - now).clip(min=0.3)
        return [*parts, lengths]

    def _at(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """By cubics, which for traces go through the network's stretched states."""
        floor = self.model.whole.floor.cpu().numpy()

        def cubic(first: int, stretch: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            terms = cubic_terms(np, self.knots[first:], t, None if first else self.task.tau)
            parts = [stretch(self.states[rows, first + i]) * share[:, None] for i, share in terms]
            return np.sum(parts, axis=0)

        plain = cubic(0, lambda y: y)
        traces = floor * np.sinh(cubic(1, lambda y: np.arcsinh(y / floor)))
        return np.where(np.maximum(abs(plain), abs(traces)) < self.trace, traces, plain)
