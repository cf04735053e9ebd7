"""A problem like the scored one, with other constants. `tune` tries settings on it."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np

from problems.answer import Answer
from problems.errors import InputError
from problems.kinetics.reactor import multiplier_names
from problems.problem import Problem
from problems.schema.definition import TRACKS, Definition, ReactionEntry
from problems.schema.values import Expression
from problems.solvers.integrate import integrate
from problems.solvers.work import SolverError, capped

Moved = Literal["rates", "rates and amounts", "pace"]

#: Tried in this order: the least and the most by which the logarithm of each rate changes, and
#: whether the amounts change too, as they must where all is at equilibrium. The last ones move all
#: rates together, which keeps every balance between them.
CHANGES: tuple[tuple[tuple[float, float], Moved], ...] = (
    ((0.2, 0.4), "rates"),
    ((0.05, 0.1), "rates"),
    ((0.2, 0.4), "rates and amounts"),
    ((0.3, 0.3), "pace"),
    ((0.03, 0.03), "pace"),
)
#: Between a variant and its mirror image: the largest ratios of a major species' peaks and of the
#: ways that it travels, in peaks, and the least `nrmse_major`.
PEAK_RATIO, TRAVEL_RATIO, LEAST_DIFFERENCE = 10, 3, 0.02
#: To compare the two. The absolute tolerance is a share of the smallest initial value.
ROUGH_RTOL, ROUGH_FLOOR, MOST_EVALUATIONS = 1e-6, 1e-14, 30_000


def variant_of(problem: Problem) -> Problem:
    """It is judged against its mirror image, which has the inverse of each of its factors.

    The scored problem lies between the two, and is not solved here.
    """
    unlike = None
    for sizes, moved in CHANGES:
        with suppress(InputError):  # with these constants it has no solution
            candidate, mirror = (_scaled(problem, sizes, moved, power) for power in (1, -1))
            answers = _rough_answer(candidate), _rough_answer(mirror)
            if answers[0].nrmse_major(answers[1].states) >= LEAST_DIFFERENCE:
                if _are_alike(*answers):
                    candidate.answer()  # the reference must cope with it too
                    return candidate
                unlike = candidate
    if unlike is None:
        raise InputError(
            f"{problem.source}: with other rates and amounts it has no solution, or the same one, "
            "so there is no variant to tune on. Tune on a like one, and use `run --set`."
        )
    return unlike


def _scaled(problem: Problem, sizes: tuple[float, float], moved: Moved, power: int) -> Problem:
    definition, random = problem.definition, np.random.default_rng(0)

    def factor() -> float:
        sign = 1 if moved == "pace" else random.choice([-1, 1])
        return float(f"{np.exp(power * sign * random.uniform(*sizes)):.3g}")

    reactions = [_with_rates_times(entry, factor(), factor()) for entry in definition.reactions]
    alone = dict.fromkeys(set(TRACKS) - {"solve"}) | {"tracks": [], "reactions": reactions}
    scaled = Definition.model_validate(dict(definition) | alone)
    names = multiplier_names(definition.cantera) if definition.cantera else []
    names += _amounts(definition) if moved == "rates and amounts" else []
    values: dict[str, Any] = definition.species | definition.parameters
    changes = {name: float(values[name]) * factor() for name in dict.fromkeys(names)}
    return Problem(scaled.changed(changes), f"the variant of {problem.source}")


def _with_rates_times(entry: ReactionEntry, forward: float, back: float) -> ReactionEntry:
    def times(rate: Expression | None, factor: float) -> Expression | None:
        return None if rate is None else f"{factor} * ({rate})"

    rates = {"k": times(entry.k, forward), "kr": times(entry.kr, back)}
    return entry.model_copy(update=rates | {"rate": times(entry.rate, forward)})


def _amounts(definition: Definition) -> list[str]:
    if definition.cantera:
        return ["pressure"]
    kept = {*definition.fixed, *definition.at_start, definition.temperature}
    return [name for name in definition.species if name not in kept]


def _rough_answer(problem: Problem) -> Answer:
    """At a small share of the reference's cost, which serves where this solve fails."""
    atol = ROUGH_FLOOR * np.abs(problem.model.initial[problem.model.initial != 0]).min(initial=1)
    model = problem.model.softened(ROUGH_RTOL, atol)
    solver, rhs = model.system.own_solver or "LSODA", capped(model.system.rhs, MOST_EVALUATIONS)
    try:
        states = integrate(model, problem.grid, solver, ROUGH_RTOL, atol, rhs)
    except SolverError:
        return problem.answer()
    return Answer(problem.model, problem.grid, states, problem.definition.major)


def _are_alike(one: Answer, other: Answer) -> bool:
    """An oscillation that dies out in one of them, or a mixture that fails to ignite, is not."""
    major = one.major | other.major
    peaks = np.array([solved.peak[major] for solved in (one, other)])
    if one.model.signed != other.model.signed or (peaks.max(0) > PEAK_RATIO * peaks.min(0)).any():
        return False
    paths = (np.vstack([solved.starts, solved.states])[:, major] for solved in (one, other))
    travels = np.array([np.abs(np.diff(path, axis=0)).sum(axis=0) for path in paths]) / peaks
    return bool((travels.max(0) <= TRAVEL_RATIO * travels.min(0)).all())
