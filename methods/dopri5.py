from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt

from methods.classical import Classical, SolvesOnDemand
from methods.contract import Monitor, Profiles, Surrogate
from methods.parts.qss_setting import chosen_species, is_automatic, note_choice, why_no_reduction
from methods.parts.runge_kutta import dopri5
from problems.kinetics.system import Model
from problems.qssa.reduced_system import reduced_model
from problems.qssa.reduction import Reduction
from problems.tasks import SolveTask


class Dopri5(Classical):
    """torchdiffeq's explicit Runge-Kutta method; a stiff problem needs --set qss=auto."""

    name = "dopri5"
    profiles: ClassVar[Profiles] = {"smoke": {"max_evaluations": 1000}}

    qss: str = "none"
    #: About as long as a PINN's training takes.
    max_evaluations: PositiveInt = 250_000

    def wants_auto_qss(self, listed: Sequence[str]) -> bool:
        return is_automatic(self.qss, listed)

    def qss_species(self, task: SolveTask) -> tuple[str, ...]:
        return chosen_species(self.qss, task)

    def declines(self, task: SolveTask) -> str | None:
        return None if self.qss.lower() == "none" else why_no_reduction(self.qss, task)

    def build(self, task: SolveTask) -> Surrogate:
        def solve(model: Model, times: np.ndarray) -> np.ndarray:
            if not (species := self.qss_species(task)):
                return self._integrate(model, times, self.atol(task))
            reduction = Reduction(model, species)
            slow = self._integrate(reduced_model(reduction), times, self.atol(task)[reduction.slow])
            return reduction.trajectory(times, slow)

        return SolvesOnDemand(task, solve)

    def fit(self, task: SolveTask, monitor: Monitor) -> Surrogate:
        note_choice(self.qss, task, monitor)
        return self.build(task)

    def _integrate(self, model: Model, times: np.ndarray, atol: np.ndarray) -> np.ndarray:
        model = model.softened(self.rtol, atol)

        def rhs(t: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            # For one state NumPy is several times faster than torch.
            return torch.from_numpy(model.system.rhs(float(t), y.numpy()))

        stops, position = np.unique(np.append(times, model.t_start), return_inverse=True)
        with np.errstate(all="ignore"):  # trial steps may overflow
            states = dopri5(
                rhs,
                torch.tensor(model.initial),
                torch.tensor(stops),
                cap=self.max_evaluations,
                rtol=self.rtol,
                atol=torch.tensor(atol),
                max_step=model.step_bound,
                jump_t=model.switches_until(stops[-1]),
            )
        return states.numpy()[position[:-1]]
