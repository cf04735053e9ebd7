"""`step-net`'s surrogate: a network between compiled formulas, a guard, and a solver behind it."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.emulator import Export
from methods.parts.flow.guarded_stepper import GuardedStepper, Reason
from methods.parts.guard import Guard
from methods.parts.step.cell_formulas import CellFormulas, Scales
from methods.parts.step.compiled_layers import CompiledLayers
from methods.parts.step.rate_check import RateCheck, rates_at
from methods.parts.step.short_steps import RateResponse, ShortStepFormulas
from problems.compiler.kernel import Columns, Kernel
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.formulas.libraries import library
from problems.tasks import Labelled, StepTask

#: States of so many numbers go from stage to stage together, and stay in the processor's cache.
BLOCK = 60_000
GUARD_HIDDEN = "32x3"
FALLBACK_RTOL, FALLBACK_FIRST_STEP = 1e-2, 0.1
#: A fixed parameter may differ by this share, which changes the rates less than the network errs.
SAME_VALUE = 1e-3


class Compiled:
    """The stages of a step as machine code. A verdict is 1 or 0."""

    def __init__(self, formulas: CellFormulas, network: nn.Module, guard: Guard | None) -> None:
        xp, count, one = library("casadi"), len(formulas.task.species), Columns(1)
        state, values = Columns(count), Columns(len(formulas.task.varied))

        def on_rows(formula: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *columns: formula(xp, *(column.T for column in columns))

        inputs = Columns(len(formulas.scales.centre), "f")
        self.encoded = Kernel(on_rows(formulas.encoded), [state, values, one, state], [inputs, one])
        self.rests = Kernel(on_rows(formulas.rests), [state, state, one], [one])
        self.proposed = Kernel(
            on_rows(formulas.proposed), [state, one, Columns(count, "f")], [state]
        )
        self.settled = Kernel(on_rows(formulas.settled), [state, state], [state, one])
        is_response = isinstance(network, RateResponse)
        self.network = (
            network.compiled() if is_response else CompiledLayers(network, [inputs.width])
        )
        self.guard = CompiledLayers(guard.network, [inputs.width, count]) if guard else None


class CellNetwork(GuardedStepper):
    def __init__(self, task: StepTask, hidden: str, examples: Labelled) -> None:
        super().__init__(task)
        self.hidden = hidden
        # Radicals count in full: a network's bias in them shifts a flame's speed.
        self.rate_check = RateCheck(task, task.error_weights)
        self._take_form(CellFormulas.of(task, examples))

    @property
    def has_short_steps(self) -> bool:
        return isinstance(self.formulas, ShortStepFormulas)

    def take_short_steps(self, examples: Labelled) -> None:
        """Before the training, if the check judges every step."""
        self.rate_check.heed_traces(self.task.train)
        self._take_form(ShortStepFormulas.in_place_of(self.formulas, self.rate_check, examples))

    def load(self, weights: Mapping[str, Tensor]) -> None:
        scales = Scales(*(weights[name].numpy() for name in Scales._fields))
        is_short = any(name.startswith("network.gates") for name in weights)
        self._take_form((ShortStepFormulas if is_short else CellFormulas)(self.task, scales))
        super().load(self.rate_check.completed(weights))

    def _take_form(self, formulas: CellFormulas) -> None:
        """With new networks."""
        self.formulas, self.network = formulas, formulas.network(self.hidden)
        clues = len(formulas.scales.centre) + len(self.task.species)
        #: Short steps need none, as the check against the rates judges them all.
        self.guard = None if self.has_short_steps else Guard(clues, GUARD_HIDDEN)
        for name, values in formulas.scales._asdict().items():
            self.register_buffer(name, torch.tensor(values))
        for made in ("compiled", "fallback"):
            self.__dict__.pop(made, None)

    @cached_property
    def compiled(self) -> Compiled:
        return Compiled(self.formulas, self.network, self.guard)

    @cached_property
    def fallback(self) -> CellSolver:
        return self.solver(FALLBACK_RTOL, first_step=FALLBACK_FIRST_STEP)

    def judged(self, cells: Cells, strictness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        after, reasons = np.empty(cells.states.shape), np.empty(len(cells), int)
        cells = cells.lifted(self.task, self.formulas.most_undershoot)
        size = max(BLOCK // len(self.task.species), 64)
        for start in range(0, len(cells), size):
            rows = slice(start, start + size)
            after[rows], reasons[rows] = self._by_network(cells[rows], strictness)
        if (doubtful := np.flatnonzero(reasons)).size:
            after[doubtful] = self._by_solver(cells[doubtful])
        return after, reasons

    def forward(
        self,
        state: Tensor,
        parameters: Tensor,
        dt: Tensor,
        strictness: Tensor,
        fixed_parameters: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `_by_network`, in torch. A cell that is not in range keeps its state."""
        xp, formulas, dt = library("torch"), self.formulas, dt[:, None]
        y, strictness = formulas.lifted(xp, state), strictness[:, None].clamp(min=1.0)
        rates = rates_at(xp, self.task, y, parameters)
        inputs, is_inside = formulas.encoded(xp, y, parameters, dt, rates)
        outputs = self.network(inputs := inputs.float())
        new, holds = formulas.settled(xp, y, formulas.proposed(xp, y, dt, outputs.double()))
        verdicts = {Reason.OUT_OF_RANGE: is_inside, Reason.NOT_CONSERVED: holds}
        if self.guard:
            expected = self.guard.network(torch.cat([inputs, outputs], dim=1))
            verdicts[Reason.LARGE_ERROR] = expected + strictness.log().float() <= self.guard.limit
        if self.rate_check.is_on:
            last = rates_at(xp, self.task, new, parameters)
            verdicts[Reason.AGAINST_RATES] = self.rate_check(new - y, rates, last, dt, strictness)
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

    def _by_network(self, cells: Cells, strictness: float) -> tuple[np.ndarray, np.ndarray]:
        code, after, reasons = self.compiled, cells.states.copy(), np.zeros(len(cells), int)
        rates = self.rate_check.rates(cells.states, cells.values)
        moving = np.flatnonzero(code.rests(cells.states, rates, cells.dt)[0] == 0)
        cells, rates = cells[moving], rates[moving]
        inputs, is_inside = code.encoded(y := cells.states, cells.values, cells.dt, rates)
        (outputs,) = code.network(inputs)
        new, holds = code.settled(y, *code.proposed(y, cells.dt, outputs))
        follows = self.rate_check.passes(cells, new, strictness, rates)
        found = np.where(follows, Reason.TRUSTED, Reason.AGAINST_RATES)
        if self.guard and code.guard:
            limit = self.guard.limit.item() - math.log(strictness)
            found[~(code.guard(inputs, outputs)[0][:, 0] <= limit)] = Reason.LARGE_ERROR
        found[holds[:, 0] == 0] = Reason.NOT_CONSERVED
        found[is_inside[:, 0] == 0] = Reason.OUT_OF_RANGE
        after[moving], reasons[moving] = new, found
        return after, reasons

    def _by_solver(self, cells: Cells) -> np.ndarray:
        """It keeps the energy only to its tolerance, and may end a little below zero."""
        cells = cells.lifted(self.task)
        solved = self.fallback(cells)
        settled, holds = self.compiled.settled(cells.states, solved)
        return np.where(holds, settled, np.where(self.formulas.is_linear, solved, solved.clip(0)))
