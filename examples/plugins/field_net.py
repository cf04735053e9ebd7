"""A method for the emulate track: a network from conditions and time to the state."""

import numpy as np
import torch
from torch import nn

from methods.contract import Method
from methods.parts.emulator import Emulator, Export


class Field(Emulator):
    def __init__(self, task):
        super().__init__(task)
        inputs, outputs = len(task.box.names) + 1, len(task.species)
        hidden = nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh()
        self.network = nn.Sequential(*hidden, nn.Linear(32, outputs)).double()
        for name, array in ("peak", task.peak), ("low", task.box.low), ("high", task.box.high):
            self.register_buffer(name, torch.tensor(array))

    def forward(self, conditions, times):
        task, x = self.task, 2 * (conditions - self.low) / (self.high - self.low) - 1
        tau = task.tau or task.span
        clock = 4 * torch.log(1 + (times - task.t_start) / tau) / np.log(1 + task.span / tau) - 2
        grid = x[:, None].expand(-1, times.shape[0], -1), clock[:, None].expand(x.shape[0], -1, 1)
        return self.peak * self.network(torch.cat(grid, dim=2)), (x.abs() <= 1).all(dim=1)

    @torch.no_grad()
    def predict_many(self, times, values):
        return self(torch.tensor(values), torch.tensor(times))[0].numpy()

    def exported(self):
        values, times = torch.tensor(self.task.train.values[:3]), torch.tensor(self.task.times[:5])
        inputs = {"conditions": (values, "batch"), "times": (times, "times")}
        return Export(self, inputs, outputs=["states", "in_range"], metadata={})


class FieldNet(Method):
    name = "field-net"
    track = "emulate"
    cpu_only = True
    profiles = {"smoke": {"steps": 5}}

    steps: int = 2000

    def build(self, task):
        return Field(task)

    def fit(self, task, monitor):
        model, train = self.build(task), task.train
        values, times, states = map(torch.tensor, (train.values, task.times, train.states))
        optimizer = torch.optim.Adam(model.parameters())
        for _ in monitor.steps(self.steps, model):
            optimizer.param_groups[0]["lr"] = 0.02 * (1 - monitor.progress)
            rows, at = torch.randint(len(values), (16,)), torch.randint(len(times), (16,))
            errors = model(values[rows], times[at])[0] - states[rows[:, None], at]
            loss = (errors / model.peak.clamp(min=1e-30)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            monitor.log(loss.item())
        return model
