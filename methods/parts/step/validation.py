"""The error of a chemistry step in a flow of the method's own, or else on the validation cells."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from methods.contract import Monitor
from methods.parts.flow.own_flows import extent_for
from problems.flows.cells import React
from problems.flows.flow import BlowUpError
from problems.tasks import StepTask

TRUE_RTOL, FIRST_STEP = 1e-4, 0.1
#: Under a budget, the flow ends where the solver has taken this share of the time that is left.
TIME_SHARE = 0.25


class Validation:
    def __init__(
        self, task: StepTask, random: np.random.Generator, cells: int, monitor: Monitor
    ) -> None:
        """A flow has about so many `cells`."""
        self.task, self.cells, self.seed = task, cells, random.integers(2**63)
        self.monitor = monitor

    def error(self, react: React) -> float:
        """As the track ranks it: `nrmse_flow`, or else `nrmse_change`."""
        task, examples = self.task, self.task.validation
        if task.reactor is None:
            errors = react(examples.cells) - examples.after
            sizes = _rms(examples.after - examples.cells.states)
        else:
            truth = self._truth
            try:
                found = self._flow(react, lambda _: truth)
            except BlowUpError:
                return np.inf
            errors = (task.reactor.aligned(found, truth) - truth).reshape(-1, len(task.species))
            sizes = task.peak
        major = task.major_in(task.train) & (sizes > 0)
        return float(np.nan_to_num(_rms(errors)[major] / sizes[major], nan=np.inf).max(initial=0))

    @cached_property
    def _truth(self) -> np.ndarray:
        solver = self.task.solver(TRUE_RTOL, TRUE_RTOL * self.task.typical_size, FIRST_STEP)
        return self._flow(solver, lambda count: self.monitor.steps(count, None, TIME_SHARE))

    def _flow(self, react: React, turns: Callable[[int], Iterable[object]]) -> np.ndarray:
        """The states after each step, for as many `turns` as it is given of those it asks for."""
        reactor = self.task.reactor
        assert reactor is not None
        steps, reactors, particles = extent_for(reactor, self.cells)
        flow = reactor.run(react, np.random.default_rng(self.seed), steps, reactors, particles)
        states = [after for _, (_, after) in zip(turns(steps), flow, strict=False)]
        return np.reshape(states, (-1, reactors, particles, len(self.task.species)))


def _rms(values: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(values, axis=0, initial=0) / len(values) ** 0.5
