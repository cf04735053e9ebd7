import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from methods.contract import Method, Monitor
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
    profiles: ClassVar[Mapping[str, Mapping[str, Any]]] = {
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

    def network(self, inputs: int, outputs: int) -> nn.Module:
        *inner, last = linear_layers(inputs, self.hidden, outputs)
        as_tutorial = self.formulation == "tutorial"
        with torch.no_grad():
            if as_tutorial:
                for weight in nn.Sequential(*inner, last).parameters():
                    weight.mul_(0.01)
            else:
                last.weight.zero_()
                last.bias.zero_()
        if inputs == 1 and not as_tutorial:
            spread_units(inner[0], reach=1, steepness=3)
        activation = nn.ReLU() if as_tutorial else nn.Tanh()
        return nn.Sequential(*(part for layer in inner for part in (layer, activation)), last)

    def build(self, task: LearnTask) -> HybridModel:
        is_ours = self.formulation != "tutorial"
        model = HybridModel(task, self.network, scaled_inputs=is_ours)
        model.offset.requires_grad_(is_ours)
        return model

    def fit(self, task: LearnTask, monitor: Monitor) -> HybridModel:
        model = self.build(task).to(monitor.device)
        as_tutorial = self.formulation == "tutorial"
        shooting = SingleShooting(model) if as_tutorial else MultipleShooting(model)
        constant_steps = 0 if as_tutorial else min(CONSTANT_STEPS, self.steps // 2)
        constants = Descent([model.offset]) if constant_steps else None
        everything = (
            Descent(model.parameters(), clip=math.inf, eps=1e-8)
            if as_tutorial
            else Descent(model.parameters())
        )
        for step in monitor.steps(self.steps, model):
            if step % (CALIBRATE_AT_FIRST if step < constant_steps else CALIBRATE_LATER) == 0:
                shooting.calibrate(step / self.steps)
                model.note_integrator(monitor)
            loss = shooting.loss()
            monitor.log(loss.item())
            if constants and step < constant_steps:
                constants.step(loss, CONSTANT_RATE * rate_factor("cosine", step / constant_steps))
            else:
                progress = (step - constant_steps) / (self.steps - constant_steps)
                everything.step(loss, self.learning_rate * rate_factor(self.schedule, progress))
        return model
