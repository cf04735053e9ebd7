from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from methods.contract import Method, Monitor, Profiles
from methods.parts.ansatz import AuthorsTrajectory, StretchedTrajectory, Trajectory
from methods.parts.descent import Schedule
from methods.parts.networks import Curve, GeluCurve, Hidden
from methods.parts.trainer import Trainer
from problems.errors import require_known
from problems.qssa import Reduction
from problems.tasks import SolveTask


def _weights(value: Any) -> Any:
    """On the command line they are written `A:10;C:100`."""
    if not isinstance(value, str):
        return value
    pairs = [pair.rpartition(":") for pair in value.split(";") if value != "none"]
    return {name.strip(): weight for name, _, weight in pairs}


class Pinn(Method):
    """The regular PINN: a network of time minimises the residual of the full system.

    The other PINNs subclass it, and so share its network, trainer and budget.
    """

    name = "pinn"
    track = "solve"
    trainer: ClassVar[type[Trainer]] = Trainer
    profiles: ClassVar[Profiles] = {
        "smoke": {"steps": 30},
        # The ROBER script of Ji et al. A problem file's recipe may override it.
        "paper": {
            "formulation": "authors",
            "hidden": "120x4",
            "steps": 30_000,
            "batch": 2500,
            "spacing": "logarithmic",
            "learning_rate": 4e-5,
            "schedule": "constant",
            "beta1": 0.95,
            "weight_decay": 4e-5,
            "loss_scale": 1e5,
        },
    }

    hidden: Hidden = "128x3"
    steps: PositiveInt = 10_000
    points: Annotated[int, Field(ge=2, le=1_000_000)] = 2500
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 3e-3
    schedule: Schedule = "cosine"
    formulation: Literal["stretched", "authors"] = "stretched"
    spacing: Literal["stretched", "logarithmic", "linear"] = "stretched"
    precondition: bool = False
    #: With `precondition`: evaluate the kinetics where the fast directions have settled.
    settle: bool = True
    learned_slope: bool = False
    beta1: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0.0
    loss_scale: PositiveFloat = 1.0
    species_weights: Annotated[dict[str, PositiveFloat], BeforeValidator(_weights)] = Field({})

    def check(self, task: SolveTask) -> None:
        super().check(task)
        require_known("species", self.species_weights, task.species)

    def declines(self, task: SolveTask) -> str | None:
        is_folded = self.formulation == "authors" and task.signed
        return "the authors' formulation allows no negative values" if is_folded else None

    def network(self, outputs: int) -> Curve:
        network = GeluCurve(self.hidden, outputs, self.learned_slope)
        return network if self.formulation == "authors" else network.start_gently()

    def build(self, task: SolveTask) -> Trajectory:
        qss = self.qss_species(task)
        reduction = Reduction(task, qss) if qss else None
        network = self.network(len(reduction.slow if reduction else task.species))
        form = AuthorsTrajectory if self.formulation == "authors" else StretchedTrajectory
        return form(task, network, reduction)

    def fit(self, task: SolveTask, monitor: Monitor) -> Trajectory:
        return self.trainer(self, self.build(task), monitor).train()
