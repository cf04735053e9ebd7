"""Where a hybrid model starts, if its observations need free runs: the best constants."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from methods.contract import DivergedError
from methods.parts.learning.constants_fit import BudgetSpentError, ConstantsFit, tolerances
from methods.parts.learning.free_run_loss import AnchoredShooting
from methods.parts.learning.hybrid_model import HybridModel
from methods.parts.learning.missing_reactions import FIRST_SHARE, Correction
from problems.kinetics.system import System
from problems.schema.learn import Unknown

#: The corrective term's steps that are tried alone, of those that the gradient favours.
MOST_TRIED_STEPS = 12
#: No file can give a parameter this name.
RATE = " rate"


def fit_constants(model: HybridModel, tries: Iterator[int]) -> None:
    """Gradient descent alone tends to spread one missing reaction over many steps of the term,
    in a stiff balance that it cannot leave. So the best single step is sought here too."""
    fit = ConstantsFit(model.task, tries)
    if model.task.unknowns:
        fit.search(is_thorough=model.correction is None)
        model.offset.data = model.tensor(fit.best)
    if model.correction:
        with suppress(BudgetSpentError):
            _add_best_step(model, model.correction, tries, fit.least)


def _add_best_step(
    model: HybridModel, correction: Correction, tries: Iterator[int], least: float
) -> None:
    task, count = model.task, len(model.task.species)
    shooting = AnchoredShooting(model, grow_horizon=False)
    try:
        shooting.calibrate(progress=1)
    except DivergedError:
        return  # the training that follows reports it
    slopes = torch.autograd.grad(shooting.loss(), correction.offset)[0][:, :count].cpu().numpy()
    typical = correction.unit_rates[:, :count].cpu().numpy() * count / FIRST_SHARE
    steps = sorted(map(tuple, np.argwhere(typical > 0)), key=slopes.__getitem__)
    start = np.append(model.offset.detach().cpu().numpy(), 0)
    for target, source in steps[:MOST_TRIED_STEPS]:
        unknowns = {**task.unknowns, RATE: Unknown(guess=typical[target, source])}
        system = _WithStep(task.system.softened(*tolerances(task)), source, target)
        fit = ConstantsFit(replace(task, system=system, unknowns=unknowns), tries)
        try:
            fit.descend(start, roughly=True)
        finally:
            if fit.least < least:
                least, model.offset.data = fit.least, model.tensor(fit.best[:-1])
                correction.offset.data.zero_()
                correction.offset.data[target, source] = fit.best[-1] + math.log(
                    count / FIRST_SHARE
                )


class _WithStep(System):
    """With a first-order step from one species to another, or else a sink. Not for tensors."""

    def __init__(self, known: System, source: int, target: int) -> None:
        self.known, self.has_ramps = known, known.has_ramps
        self.species, self.depends_on_time = known.species, known.depends_on_time
        self.parameter_names = (*known.parameter_names, RATE)
        self.parameter_values = np.append(known.parameter_values, 0)
        self.matrix = np.zeros((len(known.species),) * 2)
        self.matrix[target, source] = 1
        self.matrix[source, source] = -1

    def rhs(self, t: Any, y: Any, parameters: Any = None) -> Any:
        values = self.parameter_values
        return self.known.rhs(t, y, values[:-1]) + values[-1] * (y @ self.matrix.T)

    def jacobian(self, t: Any, y: Any, parameters: Any = None) -> Any:
        values = self.parameter_values
        return self.known.jacobian(t, y, values[:-1]) + values[-1] * self.matrix

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any, *shared: Any) -> Any:
        known = self.known.symbolic_rhs(t, y, parameters[:-1, :], *shared)
        return known + parameters[-1] * (self.matrix @ y)

    def symbolic_shared(self, y: Any, parameters: Any) -> list[Any]:
        return self.known.symbolic_shared(y, parameters)

    @property
    def conservation_laws(self) -> np.ndarray:
        return np.empty((0, len(self.species)))

    def switch_times(self, start: float, end: float, parameters: Any = None) -> np.ndarray:
        values = self.parameter_values if parameters is None else parameters
        return self.known.switch_times(start, end, values[:-1])
