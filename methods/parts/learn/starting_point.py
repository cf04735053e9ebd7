"""Where a hybrid model starts, if its observations need free runs: the best constants."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import casadi
import numpy as np
import torch

from methods.contract import DivergedError
from methods.parts.learn.constants_fit import BudgetSpentError, ConstantsFit
from methods.parts.learn.free_run_loss import AnchoredShooting
from methods.parts.learn.hybrid_model import HybridModel
from methods.parts.learn.missing_reactions import FIRST_SHARE, Correction, WithTerm
from methods.parts.learn.simulator import tolerances
from problems.schema.learn import Unknown
from problems.tasks import LearnTask

#: The corrective term's steps that are tried alone, of those that the gradient favours.
MOST_TRIED_STEPS = 12


def prepare_to_fit_constants(task: LearnTask) -> None:
    if task.unknowns:
        ConstantsFit.prepare(task)
    if task.is_incomplete:
        ConstantsFit.prepare(replace(task, system=_with_one_step(task)))


def fit_constants(model: HybridModel, tries: Iterator[int], seed: int) -> bool:
    """Whether that leaves nothing to learn.

    Gradient descent alone tends to spread one missing reaction over many steps of the term,
    in a stiff balance that it cannot leave. So the best single step is sought here too.
    """
    fit = ConstantsFit(model.task, tries, seed=seed)
    if model.task.unknowns:
        # Unless bounds hold them, a wide search bends the constants to hide a missing reaction.
        is_held = bool(np.isfinite(model.task.log_bounds).all())
        fit.search(is_thorough=model.correction is None or is_held)
        model.offset.data = model.tensor(fit.best)
    if model.correction:
        with suppress(BudgetSpentError):
            _add_best_step(model, model.correction, tries, fit.least)
    return fit.has_converged and not (model.networks or model.correction)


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
    with_step = _with_one_step(task)
    (rate, *others), unit = with_step.weight_names, np.eye(count)
    for target, source in steps[:MOST_TRIED_STEPS]:
        unknowns = {**task.unknowns, rate: Unknown(guess=typical[target, source])}
        weights = np.append(unit[source], unit[target] * (target != source) - unit[source])
        system = with_step.with_parameters(dict(zip(others, weights, strict=True)))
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


def _with_one_step(task: LearnTask) -> WithTerm:
    known = task.system.softened(*tolerances(task))
    return WithTerm(known, _first_order_step, 1 + 2 * len(task.species))


def _first_order_step(y: Any, parameters: Any, weights: Any) -> Any:
    """The weights are its rate constant, then which species it takes, then how each changes."""
    rate, taken, changes = casadi.vertsplit(weights, [0, 1, 1 + y.numel(), weights.numel()])
    return rate * casadi.dot(taken, y) * changes
