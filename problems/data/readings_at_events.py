"""Readings at the very time of an event, such as a trough before a dose or a peak after it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from problems.errors import InputError
from problems.tasks import Experiment, LearnTask

#: Times that differ by less are the same, as 0.3 and 3 * 0.1 are.
SAME_TIME = 1e-12


def require_none_at_events(task: LearnTask) -> None:
    for experiment in task.experiments:
        for row, _, position, name in _at_events(task, experiment):
            raise InputError(
                f"{name} is read at t = {experiment.times[row]:g}, just when event {position} "
                "changes it. Say whether such readings come before or after the event: under "
                '[learn], add at_events = "before" (troughs) or at_events = "after" (peaks).'
            )


def with_sides(task: LearnTask, is_before: bool) -> LearnTask:
    """Each such reading gets the last time before its event, or the first after it."""
    return replace(task, experiments=tuple(_sided(task, e, is_before) for e in task.experiments))


def _sided(task: LearnTask, experiment: Experiment, is_before: bool) -> Experiment:
    times = experiment.times.copy()
    for row, time, position, name in _at_events(task, experiment):
        times[row] = np.nextafter(time, -np.inf) if is_before else time
        if times[row] < task.t_start and task.needs:
            raise InputError(
                f"{name} is read before event {position}, which is at the very start. Put the "
                "event a moment later, and leave the reading at the start."
            )
    # What is read before anything has happened is the known start, which tells nothing.
    rows = np.argsort(times, kind="stable")
    return replace(experiment, times=times).part(rows[times[rows] >= task.t_start])


def _at_events(task: LearnTask, experiment: Experiment) -> Iterator[tuple[int, float, int, str]]:
    """The row, the event's time and position, and a column that the event makes jump."""
    if not task.events:
        return
    columns = dict(zip(task.species, experiment.observations.T, strict=True), **experiment.signals)
    each = task.events.times(*task.setup(experiment, task.guesses))
    for position, (event, times) in enumerate(zip(task.events, each, strict=True), 1):
        is_known = [task.unknowns.keys().isdisjoint(map(str, t.free_symbols)) for t in event.times]
        known = times[np.array(is_known, bool)]
        for name, column in columns.items():
            formula = task.observables.get(name)
            if event.values.keys() & (
                {name} if formula is None else map(str, formula.free_symbols)
            ):
                for time in known.tolist():
                    is_then = np.isclose(experiment.times, time, SAME_TIME, 0) & ~np.isnan(column)
                    yield from ((row, time, position, name) for row in is_then.nonzero()[0])
