from typing import ClassVar

import numpy as np

from methods.contract import Between, Monitor, Profiles, SearchSpace
from methods.parts.networks import Curve, GeluCurve
from methods.parts.solve.pinn.compiled_system import CompiledSystem, for_training
from methods.parts.solve.pinn.settings import PinnSettings
from methods.parts.solve.pinn.trajectory import AuthorsTrajectory, StretchedTrajectory, Trajectory
from methods.parts.trainer import Trainer
from problems.errors import require_known
from problems.qssa.reduction import Reduction
from problems.tasks import SolveTask


class Pinn(PinnSettings):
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
            "optimiser": "adam",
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
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["32x3", "64x3", "64x4", "128x3"],
        "optimiser": ["soap", "adam"],
        "batch": [32, 64, 128, 256],
        "learning_rate": Between(3e-4, 3e-2),
    }

    def check(self, task: SolveTask) -> None:
        super().check(task)
        require_known("species", self.species_weights, task.species)

    def declines(self, task: SolveTask) -> str | None:
        is_folded = self.formulation == "authors" and task.signed
        return "the authors' formulation allows no negative values" if is_folded else None

    def prepare(self, task: SolveTask) -> None:
        """Each of the system's functions is compiled when it is first called."""
        if not isinstance(system := for_training(task.system, self.steps), CompiledSystem):
            return
        t, y = np.array([task.t_start]), task.initial[None]
        system.rhs(t, y)
        if qss := self.qss_species(task):
            system.jacobian_among(Reduction(task, qss).fast, t, y)
        if qss or self.precondition:
            system.jacobian(t, y)
        else:
            system.pulled_back(t, y, y)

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
