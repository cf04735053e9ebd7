"""The step track from outside: a model in an ONNX file, which runs in the loop.

The data hold no inputs of the test, as those are the states of the scored flow.
"""

from pathlib import Path

import numpy as np

from harness.tracks.outside.exchange import Exchange, Facts, described
from harness.tracks.step.onnx_stepper import OnnxStepper, whole_model
from harness.tracks.step.track import StepCase, StepTrack
from harness.tracks.track import Arrays
from problems.flows.stirred import StirredReactor
from problems.problem import Problem


class StepExchange(Exchange[StepCase]):
    file = "submitted.onnx"
    is_timed = True

    def arrays(self, case: StepCase) -> Arrays:
        task, arrays = case.task, super().arrays(case)
        for part, own in (("train", task.train), ("validation", task.validation)):
            arrays |= {
                f"{part}_state": own.cells.states,
                f"{part}_parameters": own.cells.values,
                f"{part}_dt": own.cells.dt,
                f"{part}_next_state": own.after,
            }
        if reactor := task.reactor:
            box = reactor.box
            feed = reactor.feed(np.array([box.low, box.high]) if box else np.empty((1, 0)))
            arrays |= {"reactor_inflows": feed.inflows, "reactor_start": feed.start}
        return arrays

    def facts(self, case: StepCase) -> Facts:
        task, reactor = case.task, case.task.reactor
        return super().facts(case) | {
            "dt_range": task.dt,
            "varied": task.varied,
            "major": task.listed_major,
            "stirred": _settings(reactor) if reactor else None,
        }

    def read(self, path: Path) -> bytes:
        return whole_model(path)

    def surrogate(self, case: StepCase, content: bytes) -> OnnxStepper:
        return OnnxStepper(case.task, content)

    def stored_surrogate(self, problem: Problem, content: bytes) -> OnnxStepper:
        return OnnxStepper(StepTrack().stored_task(problem), content)


def _settings(reactor: StirredReactor) -> Facts:
    vary = described(reactor.box) if reactor.box else []
    return reactor.table.model_dump() | {"steps": reactor.steps, "vary": vary}
