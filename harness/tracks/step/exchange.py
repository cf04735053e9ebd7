"""The step track from outside: a model in an ONNX file, which runs in the loop.

The data hold no inputs of the test, as those are the states of the scored flow.
"""

from pathlib import Path

from harness.tracks.outside.exchange import Exchange, Facts, described
from harness.tracks.step.onnx_stepper import OnnxStepper, whole_model
from harness.tracks.step.track import StepCase, StepTrack
from harness.tracks.track import Arrays
from problems.problem import Problem
from problems.schema.step import FLOW_KEYS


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
        return arrays | (task.reactor.arrays() if task.reactor else {})

    def facts(self, case: StepCase) -> Facts:
        task, table = case.task, case.definition.step
        facts = super().facts(case) | dict.fromkeys(FLOW_KEYS)
        if table and (flow := task.reactor):
            vary = described(flow.box) if flow.box else []
            facts[table.kind] = flow.table.model_dump() | {"steps": flow.steps, "vary": vary}
        return facts | {"dt_range": task.dt, "varied": task.varied, "major": task.listed_major}

    def read(self, path: Path) -> bytes:
        return whole_model(path)

    def surrogate(self, case: StepCase, content: bytes) -> OnnxStepper:
        return OnnxStepper(case.task, content)

    def stored_surrogate(self, problem: Problem, content: bytes) -> OnnxStepper:
        return OnnxStepper(StepTrack().stored_task(problem), content)
