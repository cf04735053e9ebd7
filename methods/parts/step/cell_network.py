"""`step-net`'s surrogate: a network between compiled formulas, a guard, and a solver behind it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.emulator import Export
from methods.parts.flow.cell_stepper import CellStepper, Reacted
from methods.parts.guard import Guard
from methods.parts.networks import perceptron
from methods.parts.step.cell_formulas import CellFormulas, Scales
from methods.parts.step.compiled_layers import CompiledLayers
from problems.compiler.kernel import Columns, Kernel
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.formulas.libraries import library
from problems.tasks import Labelled, StepTask

#: States of so many numbers go from stage to stage together, and stay in the processor's cache.
BLOCK = 60_000
GUARD_HIDDEN = "32x3"
FALLBACK_RTOL, FALLBACK_FIRST_STEP = 1e-2, 0.1


class Compiled:
    """The stages of a step as machine code. A verdict is 1 or 0."""

    def __init__(self, formulas: CellFormulas, network: nn.Sequential, guard: Guard) -> None:
        xp, count, one = library("casadi"), len(formulas.task.species), Columns(1)
        state, values = Columns(count), Columns(len(formulas.task.varied))

        def on_rows(formula: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *columns: formula(xp, *(column.T for column in columns))

        def encoded(*cell: Any) -> tuple[Any, Any, Any]:
            return *formulas.encoded(*cell), formulas.rests(*cell)

        inputs = Columns(len(formulas.scales.centre), "f")
        self.encoded = Kernel(on_rows(encoded), [state, values, one], [inputs, one, one])
        self.proposed = Kernel(
            on_rows(formulas.proposed), [state, one, Columns(count, "f")], [state]
        )
        self.settled = Kernel(on_rows(formulas.settled), [state, state], [state, one])
        self.network = CompiledLayers(network, [inputs.width])
        self.guard = CompiledLayers(guard.network, [inputs.width, count])


class CellNetwork(CellStepper):
    def __init__(self, task: StepTask, hidden: str, examples: Labelled) -> None:
        super().__init__(task)
        self.formulas = CellFormulas.of(task, examples)
        for name, values in self.formulas.scales._asdict().items():
            self.register_buffer(name, torch.tensor(values))
        inputs, outputs = len(self.formulas.scales.centre), len(task.species)
        self.network = perceptron(inputs, hidden, outputs, nn.Hardswish)
        with torch.no_grad():
            for weight in self.network[-1].parameters():
                weight.mul_(0.01)
        self.guard = Guard(inputs + outputs, GUARD_HIDDEN)

    def load(self, weights: Mapping[str, Tensor]) -> None:
        super().load(weights)
        scales = Scales(*(self.get_buffer(name).numpy() for name in Scales._fields))
        self.formulas = CellFormulas(self.task, scales)
        for made in ("compiled", "fallback"):
            self.__dict__.pop(made, None)

    @cached_property
    def compiled(self) -> Compiled:
        return Compiled(self.formulas, self.network, self.guard)

    @cached_property
    def fallback(self) -> CellSolver:
        return self.solver(FALLBACK_RTOL, first_step=FALLBACK_FIRST_STEP)

    def step(self, cells: Cells) -> Reacted:
        after, is_sure = np.empty(cells.states.shape), np.empty(len(cells), bool)
        cells = cells.lifted(self.task, self.formulas.most_undershoot)
        size = max(BLOCK // len(self.task.species), 64)
        for start in range(0, len(cells), size):
            rows = slice(start, start + size)
            after[rows], is_sure[rows] = self._by_network(cells[rows])
        if (doubtful := np.flatnonzero(~is_sure)).size:
            after[doubtful] = self._by_solver(cells[doubtful])
        return Reacted(after, ~is_sure)

    def forward(self, state: Tensor, parameters: Tensor, dt: Tensor) -> tuple[Tensor, Tensor]:
        """As `_by_network`, in torch. A cell that is not in range keeps its state."""
        xp, formulas, dt = library("torch"), self.formulas, dt[:, None]
        y = formulas.lifted(xp, state)
        inputs, is_inside = formulas.encoded(xp, y, parameters, dt)
        outputs = self.network(inputs := inputs.float())
        new, holds = formulas.settled(xp, y, formulas.proposed(xp, y, dt, outputs.double()))
        rests = formulas.rests(xp, y, parameters, dt)
        is_sure = is_inside & holds & self.guard(torch.cat([inputs, outputs], dim=1))
        return torch.where(rests, y, torch.where(is_sure, new, state)), (is_sure | rests)[:, 0]

    def exported(self) -> Export:
        task, cells = self.task, self.task.train.cells[[0, 0, 0]]
        examples = {"state": cells.states, "parameters": cells.values, "dt": cells.dt}
        inputs = {name: (torch.tensor(array), "batch") for name, array in examples.items()}
        values = dict(zip(task.system.parameter_names, task.system.parameter_values, strict=True))
        metadata: dict[str, object] = {
            "parameters": task.varied,
            "fixed_parameters": {
                n: values[n] for n in task.rate_parameters if n not in task.varied
            },
            "dt_range": task.dt,
        }
        return Export(self, inputs, ["next_state", "in_range"], metadata)

    def _by_network(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        code, y = self.compiled, cells.states
        inputs, is_inside, rests = code.encoded(y, cells.values, cells.dt)
        (outputs,) = code.network(inputs)
        new, holds = code.settled(y, *code.proposed(y, cells.dt, outputs))
        passes = code.guard(inputs, outputs)[0] <= self.guard.limit.item()
        is_sure = (is_inside * holds * passes)[:, 0] > 0
        resting = np.flatnonzero(rests)
        new[resting], is_sure[resting] = y[resting], True
        return new, is_sure

    def _by_solver(self, cells: Cells) -> np.ndarray:
        """It keeps the energy only to its tolerance, and may end a little below zero."""
        cells = cells.lifted(self.task)
        solved = self.fallback(cells)
        settled, holds = self.compiled.settled(cells.states, solved)
        return np.where(holds, settled, np.where(self.formulas.is_linear, solved, solved.clip(0)))
