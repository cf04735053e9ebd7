from methods.contract import Method, Monitor
from methods.parts.learn.hybrid_model import HybridModel
from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.tasks import LearnTask, Need


class InitialGuess(Method):
    """The untrained model, with each unknown at its guess: what failure looks like."""

    name = "initial-guess"
    track = "learn"
    honours_events = True
    copes_with = frozenset(Need)

    def build(self, task: LearnTask) -> HybridModel | FittedMechanism:
        if task.needs or task.events:
            return FittedMechanism(task)
        return HybridModel(task).requires_grad_(False)

    def fit(self, task: LearnTask, monitor: Monitor) -> HybridModel | FittedMechanism:
        model = self.build(task).to(monitor.device)
        if isinstance(model, HybridModel):
            model.note_integrator(monitor)
        return model
