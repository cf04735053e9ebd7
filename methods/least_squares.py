import math
from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt

from methods.contract import Method, Monitor, Profiles, SearchSpace
from methods.parts.learn.constants.uncertainty import Uncertainty, uncertainty_at
from methods.parts.learn.constants_fit import ConstantsFit
from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.tasks import LearnTask, Need


class LeastSquares(Method):
    """Each unknown is a constant, fitted from many starts through an ordinary solver.

    A trust-region Gauss-Newton method descends from up to 32 starts side by side: the guesses, and
    others that the run's seed draws. Each constant is also tried up to 15 powers of ten either way,
    since far from the truth the data do not respond. The best fit is refined at rtol 1e-9.
    """

    name = "least-squares"
    track = "learn"
    cpu_only = True
    honours_events = True
    copes_with = frozenset(Need)
    profiles: ClassVar[Profiles] = {"smoke": {"max_solves": 10}}
    search_space: ClassVar[SearchSpace] = {"starts": [0, 16, 64, 256]}

    #: The search ends when this many starts in a row have found no better fit, or when three in
    #: four of the first agree.
    starts: NonNegativeInt = 64
    #: The most batches. Each is one step of all the starts that run side by side.
    max_solves: PositiveInt = 1500

    def declines(self, task: LearnTask) -> str | None:
        return None if task.unknowns else "there is no unknown parameter to fit"

    def prepare(self, task: LearnTask) -> None:
        ConstantsFit.prepare(task)

    def build(self, task: LearnTask) -> FittedMechanism:
        return FittedMechanism(task)

    def fit(self, task: LearnTask, monitor: Monitor) -> FittedMechanism:
        fitted = self.build(task)
        bounds = np.transpose([unknown.bounds for unknown in task.unknowns.values()])

        def take(x: np.ndarray) -> None:
            fitted.values = torch.tensor(task.values_at(x).clip(*bounds))

        def keep(x: np.ndarray, squares: float) -> None:
            take(x)
            if math.isfinite(squares):
                monitor.log(squares)

        search = ConstantsFit(task, monitor.steps(self.max_solves, fitted), keep, monitor.seed)
        search.search(patience=self.starts)
        take(search.best)
        if not search.has_converged:
            monitor.stopped("its budget of solves ended the search")
        if search.is_polished:
            uncertainty = uncertainty_at(search.misfit(), search.best)
            fitted.std_errors = torch.tensor(uncertainty.std_errors)
            _note_doubts(monitor, search, uncertainty)
        return fitted


def _note_doubts(monitor: Monitor, search: ConstantsFit, uncertainty: Uncertainty) -> None:
    undetermined = uncertainty.undetermined
    if alone := [names[0] for names in undetermined if len(names) == 1]:
        monitor.note("not determined by the data", ", ".join(alone))
    if groups := [" with ".join(names) for names in undetermined if len(names) > 1]:
        monitor.note("determined only in combination", ", ".join(groups))
    if uncertainty.at_bounds:
        monitor.note("at a bound", ", ".join(uncertainty.at_bounds))
    if len(search.ends) > 8 and search.times_found <= 1:
        monitor.note("search", "only one start reached this fit, so try more starts")
