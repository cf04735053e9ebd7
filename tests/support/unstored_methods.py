"""Surrogates with state outside their buffers. Tests load this file with --plugin."""

import numpy as np

from methods.constant import Constant, InitialValues
from methods.contract import Method
from methods.parts.emulator import Emulator
from methods.parts.flow.cell_stepper import CellStepper, Reacted

FITTED = {"shift": 0.0}


def nearest(rows, examples):
    return np.abs(rows[:, None] - examples).sum(axis=2).argmin(axis=1)


class Lookup(Emulator):
    def predict_many(self, times, values):
        task = self.task
        columns = np.searchsorted(task.times, times).clip(max=len(task.times) - 1)
        return task.train.states[nearest(values, task.train.values)][:, columns]


class NearestExample(Method):
    name = "nearest-example"
    track = "emulate"

    def build(self, task):
        return Lookup(task)


class Peaks(Emulator):
    def predict_many(self, times, values):
        return np.tile(self.task.peak, (len(values), len(times), 1))


class ReadsPeak(NearestExample):
    name = "reads-peak"

    def build(self, task):
        return Peaks(task)


class CellLookup(CellStepper):
    def step(self, cells):
        train = self.task.train
        after = train.after[nearest(cells.states, train.cells.states)]
        return Reacted(after, np.zeros(len(cells), bool))


class NearestCell(Method):
    name = "nearest-cell"
    track = "step"

    def build(self, task):
        return CellLookup(task)


class Shifted(InitialValues):
    def predict(self, times, conditions=None):
        return super().predict(times) + FITTED["shift"]


class Remembers(Constant):
    name = "remembers"

    def fit(self, task, monitor):
        FITTED["shift"] = 1.0
        return self.build(task)

    def build(self, task):
        return Shifted(task)
