import math
from collections.abc import Iterator
from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from methods.contract import Method, Monitor, Profiles
from methods.parts.descent import Descent, Schedule, rate_factor
from methods.parts.hybrid import HybridModel
from methods.parts.networks import Hidden, linear_layers, spread_units
from methods.parts.shooting import MultipleShooting, SingleShooting
from problems.tasks import LearnTask

#: The first steps fit each unknown as a constant, fast, so the network learns only what varies.
CONSTANT_STEPS, CONSTANT_RATE = 150, 0.3
#: Steps between calibrations of the integrator, while the constants move fast and afterwards.
CALIBRATE_AT_FIRST, CALIBRATE_LATER = 10, 50


class HybridNode(Method):
    """A network supplies the withheld parameters and is trained through the integrator."""

    name = "hybrid-node"
    track = "learn"
    profiles: ClassVar[Profiles] = {
        "smoke": {"steps": 10},
        "paper": {
            "formulation": "tutorial",
            "steps": 10_000,
            "learning_rate": 1e-3,
            "schedule": "tenth-at-half",
        },
    }

    hidden: Hidden = "16-32"
    steps: PositiveInt = 3000
    learning_rate: PositiveFloat = 1e-2
    schedule: Schedule = "cosine"
    formulation: Literal["intervals", "tutorial"] = "intervals"

    @property
    def as_tutorial(self) -> bool:
        return self.formulation == "tutorial"

    def network(self, inputs: int, outputs: int) -> nn.Module:
        *inner, last = linear_layers(inputs, self.hidden, outputs)
        activation = nn.ReLU() if self.as_tutorial else nn.Tanh()
        network = nn.Sequential(*(part for layer in inner for part in (layer, activation)), last)
        # Either way, each unknown starts at its guess.
        with torch.no_grad():
            for weight in (network if self.as_tutorial else last).parameters():
                weight.mul_(0.01 if self.as_tutorial else 0)
        if inputs == 1 and not self.as_tutorial:
            spread_units(inner[0], reach=1, steepness=3)
        return network

    def build(self, task: LearnTask) -> HybridModel:
        model = HybridModel(task, self.network, scaled_inputs=not self.as_tutorial)
        model.offset.requires_grad_(not self.as_tutorial)
        return model

    def fit(self, task: LearnTask, monitor: Monitor) -> HybridModel:
        model = self.build(task).to(monitor.device)
        shooting = SingleShooting(model) if self.as_tutorial else MultipleShooting(model)
        plan = self._plan(model)
        for step in monitor.steps(self.steps, model):
            descent, rate, calibrate_every = next(plan)
            if step % calibrate_every == 0:
                shooting.calibrate(step / self.steps)
                model.note_integrator(monitor)
            loss = shooting.loss()
            monitor.log(loss.item())
            descent.step(loss, rate)
        return model

    def _plan(self, model: HybridModel) -> Iterator[tuple[Descent, float, int]]:
        """For each step: what is trained, how fast, and how often the integrator is calibrated."""
        remaining = self.steps
        if self.as_tutorial:
            everything = Descent(model.parameters(), clip=math.inf, eps=1e-8)
        else:
            everything, constants = Descent(model.parameters()), Descent([model.offset])
            count = min(CONSTANT_STEPS, self.steps // 2)
            for step in range(count):
                rate = CONSTANT_RATE * rate_factor("cosine", step / count)
                yield constants, rate, CALIBRATE_AT_FIRST
            remaining -= count
        for step in range(remaining):
            rate = self.learning_rate * rate_factor(self.schedule, step / remaining)
            yield everything, rate, CALIBRATE_LATER
