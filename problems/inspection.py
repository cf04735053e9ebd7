"""What a classical solve tells about a mechanism, before any training."""

from collections.abc import Sequence
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np
from scipy import optimize

from problems.data.flows import FlowSets
from problems.kinetics.time_scales import fastest_rates, lifetimes
from problems.problem import Problem
from problems.qssa.choice import short_lived
from problems.qssa.floor import qss_floor

SHOWN_TIMES, SHOWN_CELLS = 8, 100


def inspect_problem(problem: Problem) -> dict[str, Any]:
    """Plain values, ready for JSON; None stands for infinite or absent."""
    if problem.tracks == ("step",):
        return _of_a_flow(problem)
    model, answer = problem.model, problem.answer()
    listed = problem.definition.qss
    later = np.flatnonzero(answer.times > model.t_start)
    shown = np.unique(later[np.linspace(0, len(later) - 1, SHOWN_TIMES).astype(int)])
    rates = fastest_rates(model.system, answer.times[shown], answer.states[shown])
    lives = lifetimes(model.system, answer.times[later], answer.states[later])
    peaks = np.abs(problem.solution_at(np.union1d(problem.survey_times, problem.grid))).max(axis=0)

    def floor(qss: Sequence[str]) -> float | None:
        return _finite(qss_floor(answer, qss)) if qss and not model.events else None

    return {
        **_of_species(problem, answer.major, peaks, lives),
        "stiffness": problem.stiffness,
        "along_trajectory": [
            {"t": t, "fastest_rate": rate, "stiffness": rate * (t - model.t_start)}
            for t, rate in zip(answer.times[shown].tolist(), rates.tolist(), strict=True)
        ],
        "events": [event.model_dump(exclude_defaults=True) for event in problem.definition.events],
        "short_lived": short_lived(answer),
        "qss": list(problem.auto_qss),
        "qss_floor": floor(problem.auto_qss),
        "listed_qss": listed,
        "listed_qss_floor": floor(listed),
    }


def _of_a_flow(problem: Problem) -> dict[str, Any]:
    """Its initial values are only an inflow, so some of its cells stand in for a trajectory."""
    sets = FlowSets(problem)
    pilot, model = sets.pilot, sets.model
    states = pilot.after[:: -(-len(pilot.after) // SHOWN_CELLS)]
    lives = lifetimes(model.system, np.zeros(len(states)), states)
    return _of_species(problem, pilot.major(model, problem.definition.major), pilot.peak, lives) | {
        "stiffness": sets.stiffness(pilot),
        "flow": {
            "dt": list(sets.table.dt),
            "varied": list(sets.setup.varied),
            "steps": sets.test_flow.steps if sets.test_flow else None,
        },
    }


def _of_species(
    problem: Problem, major: np.ndarray, peaks: np.ndarray, lives: np.ndarray
) -> dict[str, Any]:
    model, species = problem.model, problem.model.species

    def by_species(values: np.ndarray) -> dict[str, float | None]:
        return dict(zip(species, map(_finite, values), strict=True))

    return {
        "name": problem.name,
        "species": list(species),
        "guessed": problem.definition.guessed,
        "major": [name for name, is_major in zip(species, major, strict=True) if is_major],
        "peak": by_species(peaks),
        "lifetime": by_species(np.quantile(lives, 0.5, axis=0, method="lower")),
        "conservation_laws": [
            {
                "coefficients": {
                    name: c for name, c in zip(species, law.tolist(), strict=True) if c
                },
                "total": float(law @ model.initial),
            }
            for law in readable_laws(model.system.conservation_laws)
        ],
    }


def readable_laws(laws: np.ndarray) -> list[np.ndarray]:
    """The same laws, where possible as sums with whole positive coefficients, like atom counts."""
    found: list[np.ndarray] = []

    def add(law: np.ndarray) -> None:
        if np.linalg.matrix_rank(np.array([*found, law]), tol=1e-6) > len(found):
            found.append(law)

    for index in np.flatnonzero(laws.any(axis=0)):
        if len(found) < len(laws):
            # The smallest non-negative combination that holds this species once.
            lightest = optimize.linprog(
                laws.sum(axis=1),
                A_ub=-laws.T,
                b_ub=np.zeros(laws.shape[1]),
                A_eq=laws.T[[index]],
                b_eq=[1],
                bounds=(None, None),
            )
            if lightest.success:
                add(lightest.x @ laws)
    for law in laws:
        add(law)
    return [_whole(law) for law in found]


def _whole(law: np.ndarray) -> np.ndarray:
    scaled = law * lcm(*(Fraction(c).limit_denominator(12).denominator for c in law))
    return scaled.round() if np.abs(scaled - scaled.round()).max() < 1e-7 else law.round(12)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
