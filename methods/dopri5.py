from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt

from methods.classical import Classical, SolvesOnDemand
from methods.contract import Monitor, Profiles, Surrogate
from methods.parts.runge_kutta import dopri5
from methods.parts.solve.qss_setting import (
    chosen_species,
    is_automatic,
    note_choice,
    why_no_reduction,
)
from problems.kinetics.system import Model
from problems.qssa.reduced_system import reduced_model
from problems.qssa.reduction import Reduction
from problems.solvers.pieces import Piece, follow
from problems.solvers.triggers import scanning
from problems.solvers.work import capped
from problems.tasks import SolveTask


class Dopri5(Classical):
    """torchdiffeq's explicit Runge-Kutta method; a stiff problem needs --set qss=auto."""

    name = "dopri5"
    profiles: ClassVar[Profiles] = {"smoke": {"max_evaluations": 1000}}

    #: The QSS species: `listed` (the file's, or else the automatic choice), `auto`, `none`, or
    #: names as in `OH;HO2`.
    qss: str = "none"
    #: The most evaluations of the rates, which take about as long as a PINN's training.
    max_evaluations: PositiveInt = 100_000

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

        rates = capped(model.system.rhs, self.max_evaluations)

        def across(piece: Piece, state: np.ndarray) -> np.ndarray:
            def rhs(since: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
                if piece.on_step:
                    piece.on_step(float(since))
                # For one state NumPy is several times faster than torch.
                return torch.from_numpy(rates(piece.time(float(since)), y.numpy()))

            return dopri5(
                rhs,
                torch.tensor(state),
                torch.tensor([0, *piece.times]),
                cap=self.max_evaluations + 1,
                rtol=self.rtol,
                atol=torch.tensor(atol),
                max_step=piece.max_step,
                jump_t=piece.times[-1:] if model.system.can_pulse else np.empty(0),
            ).numpy()[1:]

        with torch.inference_mode(), np.errstate(all="ignore"):  # trial steps may overflow
            return follow(model, times, scanning(across), (self.rtol, atol))
