"""Methods that go wrong. Worker processes import this module by name."""

import os
import signal

import numpy as np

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


ALL = (Raises, Dies, Diverges)
