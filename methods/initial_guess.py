from methods.contract import Method, Monitor
from methods.parts.learning.hybrid_model import HybridModel
from problems.tasks import LearnTask


class InitialGuess(Method):
    """The untrained model, with each unknown at its guess: what failure looks like."""

    name = "initial-guess"
    track = "learn"

    def build(self, task: LearnTask) -> HybridModel:
        return HybridModel(task).requires_grad_(False)

    def fit(self, task: LearnTask, monitor: Monitor) -> HybridModel:
        model = self.build(task).to(monitor.device)
        model.note_integrator(monitor)
        return model
