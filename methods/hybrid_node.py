import math
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.descent import Descent, Schedule
from methods.parts.learn.free_run_loss import AnchoredShooting
from methods.parts.learn.hybrid_model import HybridModel
from methods.parts.learn.shooting import MultipleShooting, Shooting, SingleShooting
from methods.parts.learn.starting_point import fit_constants, prepare_to_fit_constants
from methods.parts.learn.training import GuardedTraining, Phase
from methods.parts.networks import Hidden, perceptron, spread_units
from problems.tasks import LearnTask, Need

#: The first steps fit each unknown as a constant, fast, so the network learns only what varies.
CONSTANT_STEPS, CONSTANT_RATE = 150, 0.3
#: Where they are fitted to free runs, by least squares, that may take this share of the time, and
#: this many batches of solves for each step of the training.
SEARCH_SHARE = 0.25
#: Steps between calibrations of the integrator, while the constants move fast and afterwards.
CALIBRATE_AT_FIRST, CALIBRATE_LATER = 10, 50
#: Intervals that start from observations have no anchors that could go stale.
CALIBRATE_INTERVALS = 150


class HybridNode(Method):
    """Networks supply withheld parameters and missing reactions, trained through the integrator.

    Each unknown is `guess * exp(offset + network(time or state))` within its bounds; on a linear
    scale the two are added to the guess. The term for missing reactions keeps species non-negative,
    but does not keep conservation laws.

    Exact observations of every species are fitted by multiple shooting, in log space. All others
    are fitted by the likelihood of free runs, starting from the best constants. The row names the
    integrator: torchdiffeq's, or `methods.parts.rosenbrock.odeint` where the model is stiff. After
    a NaN, training resumes from the best weights at a lower rate; the fifth ends it.
    """

    name = "hybrid-node"
    track = "learn"
    copes_with = frozenset(Need) - {Need.STEADY_STATES}
    profiles: ClassVar[Profiles] = {
        "smoke": {"steps": 10},
        "paper": {
            "formulation": "tutorial",
            "steps": 10_000,
            "learning_rate": 1e-3,
            "schedule": "tenth-at-half",
        },
    }
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["8x2", "16-32", "32x2", "32x3"],
        "learning_rate": Between(1e-3, 5e-2),
        "schedule": ["cosine", "tenth-at-half"],
    }

    hidden: Hidden = "16-32"
    steps: PositiveInt = 3000
    learning_rate: PositiveFloat = 1e-2
    #: How the learning rate changes over the training.
    schedule: Schedule = "cosine"
    #: `tutorial` is the JAX tutorial's network and loss.
    formulation: Literal["intervals", "tutorial"] = "intervals"

    @property
    def as_tutorial(self) -> bool:
        return self.formulation == "tutorial"

    def network(self, inputs: int, outputs: int) -> nn.Module:
        network = perceptron(inputs, self.hidden, outputs, nn.ReLU if self.as_tutorial else nn.Tanh)
        # Either way, each unknown starts at its guess.
        with torch.no_grad():
            for weight in (network if self.as_tutorial else network[-1]).parameters():
                weight.mul_(0.01 if self.as_tutorial else 0)
        if inputs == 1 and not self.as_tutorial:
            spread_units(next(network.children()), reach=1, steepness=3)  # type: ignore[arg-type]
        return network

    def declines(self, task: LearnTask) -> str | None:
        if self.as_tutorial and task.needs - {Need.LINEAR_UNKNOWNS}:
            return "the tutorial's formulation fits only rate constants, to readings of species"
        return None

    def prepare(self, task: LearnTask) -> None:
        if not self.as_tutorial and (task.is_incomplete or not _is_fully_seen(task)):
            prepare_to_fit_constants(task)

    def build(self, task: LearnTask) -> HybridModel:
        model = HybridModel(task, self.network, scaled_inputs=not self.as_tutorial)
        model.offset.requires_grad_(not (self.as_tutorial and model.networks))
        return model

    def fit(self, task: LearnTask, monitor: Monitor) -> HybridModel:
        model = self.build(task).to(monitor.device)
        count, starts_at_guesses = self.steps, False
        shooting: Shooting
        if self.as_tutorial:
            shooting = SingleShooting(model)
        elif _is_fully_seen(task) and not model.correction:
            shooting, starts_at_guesses = MultipleShooting(model), True
        else:
            shooting = AnchoredShooting(model)
            tries = monitor.steps(math.ceil(SEARCH_SHARE * count), None, SEARCH_SHARE)
            if fit_constants(model, tries, monitor.seed):
                count = 1
        phases = self._phases(model, count, starts_at_guesses)
        GuardedTraining(shooting, monitor).run(monitor.steps(count, model), *phases)
        return model

    def _phases(self, model: HybridModel, left: int, starts_at_guesses: bool) -> Iterator[Phase]:
        if starts_at_guesses:
            count = min(CONSTANT_STEPS, left // 2)
            constants = Descent([model.offset], count, CONSTANT_RATE, warm_up_steps=0)
            yield Phase(constants, CALIBRATE_AT_FIRST)
            left -= count
        plain_adam: dict[str, Any] = {"clip": math.inf, "eps": 1e-8} if self.as_tutorial else {}
        plan = left, self.learning_rate, self.schedule
        everything = Descent(model.parameters(), *plan, warm_up_steps=0, **plain_adam)
        yield Phase(everything, CALIBRATE_INTERVALS if starts_at_guesses else CALIBRATE_LATER)


def _is_fully_seen(task: LearnTask) -> bool:
    """Whether each observation is a state that an interval can start from, and all count alike."""
    is_plain = task.sigma is None and task.needs <= {Need.LINEAR_UNKNOWNS}
    return is_plain and task.is_exact and bool(task.is_observed.all())
