"""Methods that go wrong. Tests load this file with --plugin."""

import os
import signal

import numpy as np
import torch

from methods.constant import Constant, InitialValues


class Raises(Constant):
    name = "raises"

    def fit(self, task, monitor):
        print("a method's own chatter")
        raise RuntimeError("a bug in the method")


class Dies(Constant):
    name = "dies"

    def fit(self, task, monitor):
        os.kill(os.getpid(), signal.SIGKILL)


class NotANumber(InitialValues):
    def predict(self, times, conditions=None):
        return super().predict(times) * np.nan


class Diverges(Constant):
    name = "diverges"

    def build(self, task):
        return NotANumber(task)


class Shifted(InitialValues):
    def __init__(self, task, shift=0.0):
        super().__init__(task)
        self.shift = shift

    def predict(self, times, conditions=None):
        return super().predict(times) + self.shift


class Unseeded(Constant):
    name = "unseeded"

    def fit(self, task, monitor):
        return Shifted(task, np.random.default_rng().random())


class Forgetful(Constant):
    name = "forgetful"

    def fit(self, task, monitor):
        return Shifted(task, 1.0)


class Sideways(InitialValues):
    def predict(self, times, conditions=None):
        return super().predict(times).T


class Transposed(Constant):
    name = "transposed"

    def build(self, task):
        return Sideways(task)


class Greedy(Constant):
    name = "greedy"

    def fit(self, task, monitor):
        for _ in monitor.steps(5, None):
            monitor.log(1.0)
        torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
        return self.build(task)
