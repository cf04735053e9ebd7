"""Which parameters a user's program may set for each cell, in Python and in exported code."""

from collections.abc import Collection

import numpy as np

from problems.errors import InputError, require_known
from problems.kinetics.parameters import Parameters
from problems.kinetics.reactor import Reactor
from problems.kinetics.symbolic import rate_parameters
from problems.kinetics.system import Model
from problems.problem import Problem


def with_numbers_for(names: Collection[str], problem: Problem) -> Model:
    """A parameter that is a formula gets its value at the start."""
    model, formulas = problem.model, Parameters(problem.definition)
    if not (names := [symbol.name for symbol in formulas.formulas if symbol.name in names]):
        return model
    values = formulas.along(names, np.array([model.t_start]), model.initial[None])[0]
    changed = problem.changed(dict(zip(names, values.tolist(), strict=True))).declared
    return changed.with_signed([name for name in model.signed if name not in changed.signed])


def require_settable(model: Model, varied: Collection[str]) -> None:
    used = rate_parameters(model.system)
    if isinstance(model.system, Reactor) and "pressure" in {*varied} - {*used}:
        raise InputError("this gas has a constant volume, so it takes a density, not a pressure.")
    require_known("parameter of the rates", varied, used)
    for name in sorted(model.start_rules.following(varied) & {*used} - {*varied}):
        raise InputError(f"{name} follows from these only at the start; name it too.")
