import numpy as np

from methods.contract import Method, Surrogate
from problems.schema.values import Conditions
from problems.tasks import SolveTask


class InitialValues(Surrogate):
    def __init__(self, task: SolveTask) -> None:
        super().__init__()
        self.task = task

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        return np.tile(self.task.under(conditions).initial, (len(times), 1))


class Constant(Method):
    """Every species stays at its initial value: what failure looks like."""

    name = "constant"
    track = "solve"
    honours_events = True

    def uses_hints(self, task: SolveTask) -> bool:
        return False

    def build(self, task: SolveTask) -> Surrogate:
        return InitialValues(task)
