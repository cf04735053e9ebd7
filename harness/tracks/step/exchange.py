"""The step track from outside: a model in an ONNX file, which runs in the loop.

The data hold no inputs of the test, as those are the states of the scored flow.
"""

from pathlib import Path
from typing import cast

from harness.tracks.outside.exchange import described, model_arrays, model_facts
from harness.tracks.step.onnx_stepper import OnnxStepper, whole_model
from harness.tracks.track import Arrays, Case, Exchange, Facts, Track
from problems.problem import Problem
from problems.schema.step import FLOW_KEYS
from problems.tasks import StepTask


class StepExchange(Exchange[Case]):
    file = "submitted.onnx"
    is_timed = True

    def arrays(self, case: Case) -> Arrays:
        task, arrays = cast(StepTask, case.task), model_arrays(case.task)
        for part, examples in (("train", task.train), ("validation", task.validation)):
            arrays |= {
                f"{part}_state": examples.cells.states,
                f"{part}_parameters": examples.cells.values,
                f"{part}_dt": examples.cells.dt,
                f"{part}_next_state": examples.after,
            }
        return arrays | (task.reactor.arrays() if task.reactor else {})

    def facts(self, case: Case) -> Facts:
        task, table = cast(StepTask, case.task), case.definition.step
        facts = model_facts(task) | dict.fromkeys(FLOW_KEYS)
        if table and (flow := task.reactor):
            vary = described(flow.box) if flow.box else []
            facts[table.kind] = flow.table.model_dump() | {"steps": flow.steps, "vary": vary}
        return facts | {"dt_range": task.dt, "varied": task.varied, "major": task.listed_major}

    def read(self, path: Path) -> bytes:
        return whole_model(path)

    def surrogate(self, case: Case, content: bytes) -> OnnxStepper:
        return OnnxStepper(cast(StepTask, case.task), content)

    def stored_surrogate(self, track: Track, problem: Problem, content: bytes) -> OnnxStepper:
        return OnnxStepper(cast(StepTask, track.stored_task(problem)), content)
