"""Methods with search spaces, which train in no time. Tests load this file with --plugin."""

import os
import time
from typing import Literal

from methods.contract import Between, DivergedError, Method
from methods.parts.learning.fitted_mechanism import FittedMechanism


class Guesses(Method):
    """Its setting is its estimate of the first unknown."""

    name = "guesses"
    track = "learn"
    search_space = {"value": Between(0.1, 10.0), "unused": [1, None]}  # noqa: RUF012

    value: float = 5.0
    unused: int | None = 1
    pause: float = 0.0

    def build(self, task):
        model = FittedMechanism(task)
        model.values[0] = self.value
        return model

    def fit(self, task, monitor):
        for _ in monitor.steps(int(self.pause / 0.01), None):
            time.sleep(0.01)
        return self.build(task)


class Fragile(Guesses):
    name = "fragile"
    search_space = {"fate": ["lives", "raises", "exits", "diverges"]}  # noqa: RUF012

    fate: Literal["lives", "raises", "exits", "diverges"] = "lives"

    def fit(self, task, monitor):
        if self.fate == "exits":
            os._exit(3)
        if self.fate != "lives":
            raise (DivergedError if self.fate == "diverges" else KeyError)("on purpose")
        return self.build(task)
