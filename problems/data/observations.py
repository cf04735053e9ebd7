"""The learn track's experiments, sampled or measured, and what its methods are scored against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from problems.answer import Answer
from problems.errors import InputError, located
from problems.problem import Problem
from problems.schema.values import Conditions
from problems.tasks import Experiment, LearnTask

DEFAULT_OBSERVATIONS = 100


@dataclass(frozen=True)
class Observations:
    #: All that a method is given.
    experiments: tuple[Experiment, ...]
    #: For free runs of those experiments, and for what the method did not see.
    answer: Answer
    unseen: Answer | None


def learn_task(problem: Problem) -> LearnTask:
    learn, species = problem.learn, problem.model.species
    return LearnTask(
        **vars(problem.withheld_model),
        unknowns=learn.unknown,
        experiments=observe(problem).experiments,
        is_incomplete=bool(learn.missing_reactions),
        is_exact=not learn.is_measured and not learn.noise,
        sigma=np.array([learn.sigma.get(name, np.inf) for name in species])
        if learn.sigma
        else None,
    )


def observe(problem: Problem) -> Observations:
    observations = _measured(problem) if problem.learn.is_measured else _sampled(problem)
    if sigma := problem.learn.sigma:
        readings = np.concatenate([e.observations for e in observations.experiments])
        for name, column in zip(problem.model.species, readings.T, strict=True):
            if name not in (*sigma, *problem.model.fixed) and not np.isnan(column).all():
                raise InputError(f"{problem.source}: learn: sigma: {name} is observed; add it.")
    return observations


def _sampled(problem: Problem) -> Observations:
    learn, species = problem.learn, problem.model.species
    generator = np.random.default_rng(learn.seed)
    experiments = []
    for entry in learn.entries:
        times = np.sort(entry.times or learn.times or problem.spread(DEFAULT_OBSERVATIONS))
        states = problem.reference(times, entry.conditions)
        noisy = states * (1 + learn.noise * generator.standard_normal(states.shape))
        noisy[:, ~np.isin(species, learn.observed or species)] = np.nan
        experiments.append(Experiment(entry.conditions, times, noisy))
    answer = problem.answer(*(entry.conditions for entry in learn.entries))
    unseen = problem.answer(learn.unseen) if learn.unseen else None
    return Observations(tuple(experiments), answer, unseen)


def _measured(problem: Problem) -> Observations:
    model, entries = problem.model, problem.learn.entries
    tables = []
    for index, entry in enumerate(entries):
        times = np.array(entry.data["t"])
        empty = np.full(len(times), np.nan)
        readings = np.column_stack([entry.data.get(name, empty) for name in model.species])
        rows = np.column_stack([np.full(len(times), index), times, readings])
        tables.append(rows[~np.isnan(readings).all(axis=1)])
    table = np.concatenate(tables)
    table = table[np.lexsort(table.T[::-1])]  # so that the order of a file's rows changes nothing
    trajectory, times, readings = table[:, 0].astype(int), table[:, 1], table[:, 2:]
    conditions = [entry.conditions for entry in entries]
    held = _held_out(trajectory, times, model.t_start, problem.learn.holdout)

    with located(f"{problem.source}: learn: data"):
        major = problem.definition.major
        whole = Answer(model, times, readings, major, conditions=conditions, trajectory=trajectory)

        def part(rows: np.ndarray) -> Answer:
            own = {"times": times[rows], "states": readings[rows], "trajectory": trajectory[rows]}
            return replace(whole, whole=whole, **own)

        fitted, unseen = part(~held), part(held) if held.any() else None
    return Observations(_experiments(fitted, conditions, model.t_start), fitted, unseen)


def _held_out(trajectory: np.ndarray, times: np.ndarray, start: float, share: float) -> np.ndarray:
    """Evenly spread over the sampling times. Repeats go together, or one would betray another."""
    later = times > start
    moments, moment = np.unique([trajectory[later], times[later]], axis=1, return_inverse=True)
    total = moments.shape[1]
    count = min(max(round(share * total), 1), total - 1) if share else 0
    held = np.zeros(len(times), bool)
    held[later] = np.isin(moment.ravel(), ((np.arange(count) + 0.5) * total // max(count, 1)))
    return held


def _experiments(
    fitted: Answer, conditions: Sequence[Conditions], start: float
) -> tuple[Experiment, ...]:
    rows = [fitted.trajectory == index for index in range(len(conditions))]
    return tuple(
        Experiment(own, fitted.times[mine], fitted.states[mine])
        for own, mine in zip(conditions, rows, strict=True)
        if (fitted.times[mine] > start).any()
    )
