"""A network between compiled formulas, any guard that those need, and a solver behind it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from methods.parts.emulator import Export
from methods.parts.flow.cell_stepper import FLOOR
from methods.parts.flow.guarded_stepper import GuardedStepper, Reason
from methods.parts.guard import Guard
from methods.parts.step.cell_formulas import CellFormulas, Scales
from methods.parts.step.cell_program import SAME_VALUE, CellProgram
from methods.parts.step.rate_check import RateCheck, rates_at
from methods.parts.step.short_steps import ShortStepFormulas
from problems.exports.c_library import CStep
from problems.exports.c_solver import CSolver
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.formulas.libraries import library
from problems.tasks import Labelled, StepTask

GUARD_HIDDEN = "32x3"
FALLBACK_RTOL = 1e-2


class CellNetwork(GuardedStepper):
    def __init__(self, task: StepTask, hidden: str | None, formulas: CellFormulas) -> None:
        super().__init__(task)
        self.hidden = hidden or f"{max(16 * (1 + math.isqrt(len(task.species))), 64)}x3"
        # Radicals count in full: a network's bias in them shifts a flame's speed.
        self.rate_check = RateCheck(task, task.error_weights)
        self._take_form(formulas)

    @property
    def is_guarded(self) -> bool:
        return bool(self.guard) or self.rate_check.is_on

    @property
    def has_short_steps(self) -> bool:
        return isinstance(self.formulas, ShortStepFormulas)

    def take_short_steps(self, examples: Labelled) -> None:
        """Before the training, if the check judges every step."""
        self.rate_check.heed_traces(self.task.train)
        self._take_form(ShortStepFormulas.in_place_of(self.formulas, self.rate_check, examples))

    def load(self, weights: Mapping[str, Tensor]) -> None:
        scales = Scales(*(weights[name].numpy() for name in Scales._fields))
        if any(name.startswith("network.gates") for name in weights):
            self._take_form(ShortStepFormulas(self.task, scales))
        else:
            self._take_form(replace(self.formulas, scales=scales))
        super().load(self.rate_check.completed(weights))

    def _take_form(self, formulas: CellFormulas) -> None:
        """With new networks."""
        self.formulas, self.network = formulas, formulas.network(self.hidden)
        clues = len(formulas.scales.centre) + len(self.task.species)
        self.guard = Guard(clues, GUARD_HIDDEN) if formulas.needs_guard else None
        for name, values in formulas.scales._asdict().items():
            self.register_buffer(name, torch.tensor(values))
        for made in ("program", "fallback"):
            self.__dict__.pop(made, None)

    @cached_property
    def program(self) -> CellProgram:
        return CellProgram(self.formulas, self.network, self.guard, self.rate_check)

    @cached_property
    def fallback(self) -> CellSolver:
        return self.solver(FALLBACK_RTOL, first_step=self._first_step)

    @property
    def _first_step(self) -> float:
        """Of the fallback, as a share of dt."""
        return 1.0 if self.has_short_steps else 0.1

    def judged(self, cells: Cells, strictness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        cells = cells.lifted(self.task, self.formulas.most_undershoot)
        after, reasons = self.program.judged([cells.states, cells.values, cells.dt], strictness)
        if (doubtful := np.flatnonzero(reasons)).size:
            cells = cells[doubtful].lifted(self.task)
            (after[doubtful],) = self.program.loops["settle"](cells.states, self.fallback(cells))
        return after, reasons

    def in_c(self) -> CStep:
        solver = CSolver(FLOOR * self.typical_size.numpy(), self._first_step)
        return CStep(solver, self.program.in_c, {why.name: why.value for why in Reason if why})

    def forward(
        self,
        state: Tensor,
        parameters: Tensor,
        dt: Tensor,
        strictness: Tensor,
        fixed_parameters: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As its program, in torch. A cell that is not in range keeps its state."""
        xp, formulas, dt = library("torch"), self.formulas, dt[:, None]
        y, strictness = formulas.lifted(xp, state), strictness[:, None].clamp(min=1.0)
        rates = rates_at(xp, self.task, y, parameters) if formulas.uses_rates else None
        inputs, is_inside = formulas.encoded(xp, y, parameters, dt, rates)
        outputs = self.network(inputs := inputs.float())
        new, holds = formulas.settled(xp, y, formulas.proposed(xp, y, dt, outputs.double()))
        verdicts = {Reason.OUT_OF_RANGE: is_inside, Reason.NOT_CONSERVED: holds}
        if self.guard:
            expected = self.guard.network(torch.cat([inputs, outputs], dim=1))
            verdicts[Reason.LARGE_ERROR] = expected + strictness.log().float() <= self.guard.limit
        if self.rate_check.is_on:
            last = rates_at(xp, self.task, new, parameters)
            verdicts[Reason.AGAINST_RATES] = self.rate_check.verdict(
                xp, y, new, rates, last, dt, strictness
            )
        rests = formulas.rests(xp, y, rates, dt)
        verdicts = {reason: passes | rests for reason, passes in verdicts.items()}
        if fixed_parameters is not None:
            fixed = xp.row(np.array([*self._fixed.values()]))[:, : fixed_parameters.shape[1]]
            is_same = (fixed_parameters - fixed).abs() <= SAME_VALUE * fixed.abs()
            verdicts[Reason.OTHER_PARAMETER] = xp.all_in_row(is_same)
        reasons = torch.zeros_like(rests, dtype=torch.int64)
        for reason in sorted(verdicts, reverse=True):
            reasons = torch.where(verdicts[reason], reasons, int(reason))
        in_range = reasons == 0
        return (
            torch.where(in_range, torch.where(rests, y, new), state),
            in_range[:, 0],
            reasons[:, 0],
        )

    def exported(self) -> Export:
        task, cells, fixed = self.task, self.task.train.cells[[0, 0, 0]], self._fixed
        examples = {"state": cells.states, "parameters": cells.values, "dt": cells.dt}
        defaults = {"strictness": np.ones(1)}
        if fixed:
            defaults["fixed_parameters"] = np.array([[*fixed.values()]])
        examples |= {name: row.repeat(len(cells), axis=0) for name, row in defaults.items()}
        inputs = {name: (torch.tensor(array), "batch") for name, array in examples.items()}
        metadata: dict[str, object] = {
            "parameters": task.varied,
            "fixed_parameters": fixed,
            "dt_range": task.dt,
            "reasons": [reason.name.lower() for reason in Reason],
        }
        return Export(self, inputs, ["next_state", "in_range", "reason"], metadata, defaults)

    @property
    def _fixed(self) -> dict[str, float]:
        task = self.task
        values = dict(zip(task.system.parameter_names, task.system.parameter_values, strict=True))
        return {name: values[name] for name in task.rate_parameters if name not in task.varied}
