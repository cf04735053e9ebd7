"""The learn track's experiments, sampled or measured, and what its methods are scored against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from problems.answer import Answer
from problems.data.readings_at_events import require_none_at_events, with_sides
from problems.data.replay import on_grid
from problems.errors import InputError, located
from problems.kinetics.parameters import Parameters
from problems.problem import Problem
from problems.schema.learn import ExperimentEntry, Settings, sigma_column
from problems.tasks import Experiment, LearnTask

DEFAULT_OBSERVATIONS = 100
#: Below this share of its peak, a sampled reading is negative by more than a solver's error.
CLEARLY_NEGATIVE = 1e-5
#: `tune` sets this share of a task's sampling times aside, of which it needs at least so many.
VALIDATION_SHARE, FEWEST_MOMENTS = 0.2, 4


@dataclass(frozen=True, kw_only=True)
class ExperimentsAnswer(Answer):
    """Its trajectories are the task's experiments, whose conditions may depend on the fit."""

    task: LearnTask


@dataclass(frozen=True)
class Observations:
    #: All that a method is given.
    task: LearnTask
    #: For free runs of its experiments, and for what the method did not see.
    answer: ExperimentsAnswer
    unseen: Answer | None


def learn_task(problem: Problem) -> LearnTask:
    """For a surrogate that is fitted already, so it asks nothing of the file."""
    if not problem.learn.is_measured:
        return _sampled(problem).task
    return _measured(problem, _all_readings(problem)).task


def observe(problem: Problem) -> Observations:
    if not problem.learn.is_measured:
        return _sampled(problem)
    task = _all_readings(problem)
    if not problem.learn.at_events:
        with located(f"{problem.source}: learn: data"):
            require_none_at_events(task)
    return _measured(problem, task)


def validation_split(problem: Problem) -> tuple[LearnTask, Answer]:
    """The task less some of its readings, and those."""
    task = observe(problem).task
    with located(f"{problem.source}: learn"):
        if (count := len(np.unique(_moments(task)))) < FEWEST_MOMENTS:
            raise InputError(
                f"methods are given readings at {count} time(s) after the start, and tune needs "
                f"{FEWEST_MOMENTS}, as it sets some aside. Add readings, or use `run`."
            )
        read = np.array(task.species)[task.is_observed]
        major = [name for name in problem.definition.major if name in read]
        split = _split(task, major, VALIDATION_SHARE)
    assert split.unseen is not None
    return split.task, split.unseen


def _task(problem: Problem, experiments: Sequence[Experiment]) -> LearnTask:
    learn, withheld, model = problem.learn, problem.withheld, problem.withheld_model
    task = LearnTask(
        **vars(model),
        unknowns=withheld.unknowns,
        experiments=tuple(experiments),
        is_incomplete=bool(learn.missing_reactions),
        is_exact=not learn.is_measured and not learn.noise,
        observables=withheld.observables,
        sigma_formulas=withheld.sigmas,
        noise_scales={n: s for n in withheld.columns if (s := learn.scale_of(n)) != "linear"},
        laplace_columns=tuple(filter(learn.is_laplace, withheld.columns)),
        passive=frozenset(model.system.parameter_names) - withheld.driving,
    )
    if learn.sigma:
        for index in task.likelihood.column[task.likelihood.is_unstated][:1]:
            name = task.likelihood.names[index]
            raise InputError(f"{problem.source}: learn: sigma: {name} is observed; add it.")
    return task


def _experiment(
    problem: Problem, entry: ExperimentEntry, times: np.ndarray, columns: dict[str, np.ndarray]
) -> Experiment:
    withheld, empty = problem.withheld, np.full(len(times), np.nan)
    species = withheld.model.species
    before = None
    if entry.preequilibration is not None:
        nothing = np.full((1, len(species)), np.nan)
        before = _set_up(problem, entry.preequilibration, np.array([np.inf]), nothing)
    observations = np.column_stack([columns.get(name, empty) for name in species])
    return replace(
        _set_up(problem, entry.conditions, times, observations),
        signals={name: columns[name] for name in withheld.observables if name in columns},
        sigmas={n: columns[sigma_column(n)] for n in columns if sigma_column(n) in columns},
        row_parameters={n: columns[n] for n in columns if n in withheld.set_by_row},
        before=before,
        name=entry.name,
    )


def _set_up(
    problem: Problem, settings: Settings, times: np.ndarray, observations: np.ndarray
) -> Experiment:
    numbers, rules = problem.withheld.split(settings)
    linked = tuple(name for name in settings if name not in numbers)
    return Experiment(numbers, times, observations, linked=linked, rules=rules)


def _sampled(problem: Problem) -> Observations:
    learn, definition, observed = problem.learn, problem.definition, problem.withheld.columns
    generator = np.random.default_rng(learn.seed)
    observables = list(problem.withheld.observables)
    experiments = []
    for entry, conditions in zip(learn.entries, problem.true_conditions, strict=True):
        times = np.sort(entry.times or learn.times or problem.spread(DEFAULT_OBSERVATIONS))
        true = problem.reference(times, conditions)
        if observables:
            signals = Parameters(definition.changed(conditions)).along(observables, times, true)
            true = np.column_stack([true, signals])
        noisy = true * (1 + learn.noise * generator.standard_normal(true.shape))
        noisy[np.isinf(noisy)] = np.nan  # as a ratio is at the start
        columns = dict(zip([*definition.species, *observables], noisy.T, strict=True))
        for name, column in columns.items():
            if learn.scale_of(name) != "linear":
                column[column <= 0] = np.nan
        experiments.append(_experiment(problem, entry, times, {n: columns[n] for n in observed}))
    task = _with_seen_signs(_task(problem, experiments))

    gridded = replace(task, experiments=tuple(on_grid(e, problem.grid) for e in experiments))
    answer = ExperimentsAnswer(**problem.answer(*problem.true_conditions).fields, task=gridded)
    return Observations(task, answer, problem.answer(learn.unseen) if learn.unseen else None)


def _with_seen_signs(task: LearnTask) -> LearnTask:
    """Sampled noise is relative, so a negative reading shows that the species can be."""
    is_seen = (task.readings < -CLEARLY_NEGATIVE * task.peak).any(axis=0) & ~task.is_signed
    return task.with_signed(np.array(task.species)[is_seen].tolist()) if is_seen.any() else task


def _all_readings(problem: Problem) -> LearnTask:
    experiments = [_experiment(problem, e, *_in_order(problem, e)) for e in problem.learn.entries]
    return _task(problem, experiments)


def _measured(problem: Problem, task: LearnTask) -> Observations:
    with located(f"{problem.source}: learn: data"):
        if side := problem.learn.at_events:
            task = with_sides(task, side == "before")
        if not task.needs and not (task.times > task.t_start).any():
            raise InputError("it needs a time after the start.")
        return _split(task, problem.definition.major, problem.learn.holdout)


def _split(task: LearnTask, major: Sequence[str], share: float) -> Observations:
    """With this share of the task's sampling times held out."""
    held, whole = _held_out(task, share), readings_answer(task, major, None)

    def part(rows: np.ndarray) -> ExperimentsAnswer:
        parts = (e.part(rows[task.experiment_of_row == i]) for i, e in enumerate(task.experiments))
        return readings_answer(replace(task, experiments=tuple(parts)), major, whole)

    fitted, unseen = part(~held), part(held) if held.any() else None
    # Where the start is known and read directly, readings there tell nothing.
    given = (
        e for e in fitted.task.experiments if ((e.times > task.t_start) | bool(task.needs)).any()
    )
    return Observations(replace(task, experiments=tuple(given)), fitted, unseen)


def _in_order(problem: Problem, entry: ExperimentEntry) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The times and columns of the rows that have readings, whatever their order in the file."""
    by_row = problem.withheld.set_by_row
    columns = {n: np.array(c, object if n in by_row else float) for n, c in entry.data.items()}
    times = columns.pop("t")
    names = [*problem.definition.species, *problem.withheld.observables]
    readings = [columns[name] for name in names if name in columns]
    order = np.lexsort([*readings[::-1], times])
    is_read = ~np.isnan(np.reshape(readings, (-1, len(times))))
    rows = order[is_read[:, order].any(axis=0)]
    return times[rows], {name: column[rows] for name, column in columns.items()}


def _moments(task: LearnTask) -> np.ndarray:
    """For each row after the start, the number of its sampling time, through all experiments."""
    pairs = np.array([task.experiment_of_row, task.times])[:, task.times > task.t_start]
    return np.unique(pairs, axis=1, return_inverse=True)[1].ravel()


def _held_out(task: LearnTask, share: float) -> np.ndarray:
    """Evenly spread over the sampling times. Repeats go together, or one would betray another."""
    moments, held = _moments(task), np.zeros(len(task.times), bool)
    total = len(np.unique(moments))
    count = min(max(round(share * total), 1), total - 1) if share else 0
    chosen = (np.arange(count) + 0.5) * total // max(count, 1)
    held[task.times > task.t_start] = np.isin(moments, chosen)
    return held


def readings_answer(
    task: LearnTask, major: Sequence[str], whole: Answer | None
) -> ExperimentsAnswer:
    return ExperimentsAnswer(
        task,
        task.times,
        task.likelihood.table,
        major,
        conditions=[task.conditions_of(e, task.guesses) for e in task.experiments],
        trajectory=task.experiment_of_row,
        whole=whole,
        observables=tuple(task.observables),
        task=task,
    )
