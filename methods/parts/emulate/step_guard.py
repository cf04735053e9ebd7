"""A flow map with the guard that its export has."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.emulate.step_network import Advanced, StepNetwork
from methods.parts.emulator import Stepper, loss_weights
from methods.parts.guard import Guard, strange
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import SolverSettings

#: A state counts as in range up to this share beyond that of the training states.
SLACK = 0.02
HIDDEN, STEPS = "64x3", 1500
#: True trajectories, the map's own, and states of them all. Twice as many states are strange.
TRAJECTORIES, ROLLOUTS, USUAL = 256, 64, 8000
RTOL, FLOOR = 1e-4, 1e-2
#: A step that changes a species by this share of its peak may be off by twice as much.
LARGE_CHANGE = 0.2
#: The guard passes all but this share of its usual steps, with a margin, within these errors.
SPARED, MARGIN, HARMLESS, HARMFUL = 5e-3, 1.5, 1e-3, 1e-2


class GuardedMap(nn.Module):
    """Making one trains its guard, with a solver's help, so any stored flow map can have it."""

    def __init__(self, model: Stepper, network: StepNetwork, varied: list[int]) -> None:
        super().__init__()
        self.network, self.task, self.varied = network, model.task, varied
        random = np.random.default_rng(0)
        usual = self._usual_cells(model, random)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            clues = self._judged(usual)[0]
            self.guard = Guard(clues.shape[1], HIDDEN)
        any_length = [self._with_any_dt(usual, random) for _ in range(3)]
        others = [replace(c, states=strange(self.task, c.states, random)) for c in any_length[1:]]
        judged = self._judged(Cells.joined([usual, any_length[0], *others]))
        self.guard.descent(STEPS).resume(iter(range(STEPS)), self.guard.start(*judged, random))
        self.guard.set_limit(clues, SPARED, HARMLESS, HARMFUL, MARGIN)

    def forward(self, state: Tensor, parameters: Tensor, dt: Tensor) -> tuple[Tensor, Tensor]:
        step = self.network.advance(state, parameters, dt)
        is_too_short = (dt < (1 - SLACK / 2) * self.network.shortest) & (dt != 0)
        faults = (~(step.inputs.abs() <= 1 + SLACK)).long().sum(dim=1) + is_too_short.long()
        return step.state, (faults == 0) & self.guard(self._clues(state, step))[:, 0]

    def _clues(self, state: Tensor, step: Advanced) -> Tensor:
        network, count = self.network, state.shape[1]
        peak = network.limits[:, :count].abs().amax(dim=0) + network.floor
        move = (step.raw - network.stretched(state)) / network.half_width[:count]
        repair = (step.raw - network.stretched(step.state)) / network.half_width[:count]
        return torch.cat([step.inputs, 2 * state / peak - 1, 3 * move, 10 * repair], dim=1).float()

    @torch.no_grad()
    def _judged(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """The clues, and the errors as shares of a peak."""
        task, y = self.task, torch.tensor(cells.states)
        names = tuple(task.system.parameter_names[index] for index in self.varied)
        settings = SolverSettings(RTOL, RTOL * FLOOR * task.typical_size, first_step=0.1)
        solve = CellSolver(task, names, settings)
        true, weights = torch.tensor(solve(cells)), torch.tensor(loss_weights(task))
        step = self.network.advance(y, torch.tensor(cells.values), torch.tensor(cells.dt))
        error, change = (((other - true) * weights).abs().amax(dim=1) for other in (step.state, y))
        return self._clues(y, step), error / (1 + change / LARGE_CHANGE)

    def _usual_cells(self, model: Stepper, random: np.random.Generator) -> Cells:
        """Steps of the grid, along true trajectories and along its own."""
        task, box = self.task, self.task.box
        low, high = box.edges
        drawn = random.uniform(low, high, (TRAJECTORIES, len(low)))
        drawn = np.exp(drawn, out=drawn, where=box.is_log)
        initial, parameters = task.starts(box.names, drawn)
        solve = TrajectorySolver(
            task, task.times, SolverSettings(RTOL, RTOL * FLOOR * task.typical_size)
        )
        rolled = slice(ROLLOUTS)
        states = np.concatenate(
            [solve(initial, parameters), model.predict_many(task.times, drawn[rolled])]
        )
        parameters = np.concatenate([parameters, parameters[rolled]])
        rows, now = random.integers([[len(states)], [len(task.times) - 1]], size=(2, USUAL))
        return Cells(states[rows, now], np.diff(task.times)[now], parameters[rows][:, self.varied])

    def _with_any_dt(self, cells: Cells, random: np.random.Generator) -> Cells:
        shortest, longest = self.network.shortest, self.network.longest
        return replace(cells, dt=shortest * (longest / shortest) ** random.random(len(cells)))
