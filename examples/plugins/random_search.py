"""A method for the learn track: a random search, ever closer to the best constants so far."""

import numpy as np
import torch

from methods.contract import Between, Method
from methods.parts.learning.fitted_mechanism import FittedMechanism


class RandomSearch(Method):
    name = "random-search"
    track = "learn"
    cpu_only = True
    profiles = {"smoke": {"steps": 3}}
    search_space = {"reach": Between(0.1, 10.0)}

    steps: int = 100
    reach: float = 1.0

    def build(self, task):
        return FittedMechanism(task)  # the known equations, with a buffer of `values`

    def fit(self, task, monitor):
        model = self.build(task)

        def misfit(x):
            model.values = torch.tensor(task.values_at(x))
            states = np.vstack([model.predict(e.times, e.conditions) for e in task.experiments])
            return np.nanmean(((states - task.readings) / task.peak) ** 2)

        lowest = misfit(best := np.zeros(len(task.unknowns)))
        for _ in monitor.steps(self.steps, model):
            jump = self.reach * 0.01**monitor.progress * np.random.randn(len(best))
            if (loss := misfit(x := (best + jump).clip(*task.log_bounds))) < lowest:
                best, lowest = x, loss
            monitor.log(lowest)
        misfit(best)
        return model
