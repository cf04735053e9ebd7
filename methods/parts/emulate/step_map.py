"""An emulator that steps from state to state."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from methods.parts.emulate.step_guard import GuardedMap
from methods.parts.emulate.step_network import StepNetwork
from methods.parts.emulator import Export, ResolvingEmulator, Stepper
from problems.tasks import EmulateTask

CHUNK = 1000
#: Steps are trained up to this many of the grid's longest.
LONGEST = 4


class StepMap(ResolvingEmulator, Stepper):
    """One network takes whole steps, in a row. Another takes a single one into a transient.

    A network that is trained for both is far less stable in a row.
    """

    def __init__(self, task: EmulateTask, hidden: str) -> None:
        super().__init__(task)
        self.varied, gaps = _varied_parameters(task), np.diff(task.times)
        longest = min(LONGEST * float(gaps.max()), task.span)
        self.whole, self.part = (
            StepNetwork(task, hidden, self.varied, (float(shortest), longest))
            for shortest in (gaps.min(), np.diff(task.resolved_times).min())
        )

    def load(self, weights: Mapping[str, Tensor]) -> None:
        """The weights of a single network serve for both."""
        if "floor" in weights:
            weights = {
                f"{network}.{n}": w for network in ("whole", "part") for n, w in weights.items()
            }
        super().load(weights)
        self.part.shortest = float(self.part.limits[0, -1])

    @property
    def is_split(self) -> np.ndarray:
        """For each step of the grid, whether the examples have times inside it."""
        return np.diff(np.searchsorted(self.times.cpu().numpy(), self.task.times)) > 1

    @torch.inference_mode()
    def step_many(self, states: np.ndarray, parameters: np.ndarray, dt: np.ndarray) -> np.ndarray:
        parts = (
            self._tensor(part).split(CHUNK) for part in (states, parameters[:, self.varied], dt)
        )
        return (
            torch.cat([self.whole.advance(*part).state for part in zip(*parts, strict=True)])
            .cpu()
            .numpy()
        )

    @torch.inference_mode()
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Steps along the grid. A time between two of its points gets a last step of its own."""
        task = self.task
        beyond = np.arange(task.t_end, times[-1], self.whole.longest / LONGEST)[1:]
        nodes = np.concatenate([task.times[task.times <= times[-1]], beyond])
        last = np.searchsorted(nodes, times + 1e-12 * np.abs(times), side="right") - 1
        split = set(np.flatnonzero(self.is_split))
        initial, parameters = task.starts(task.box.names, values)
        states = np.empty((len(values), len(times), len(task.species)))
        for start in range(0, len(values), CHUNK):
            rows = slice(start, start + CHUNK)
            y, varied = self._tensor(initial[rows]), self._tensor(parameters[rows][:, self.varied])
            one, path = torch.ones_like(y[:, 0]), [y]
            for dt in np.diff(nodes):
                path.append(self.whole.advance(path[-1], varied, one * dt).state)
            for column, (node, rest) in enumerate(zip(last, times - nodes[last], strict=True)):
                y = path[node]
                if rest > 0:
                    network = self.part if node in split else self.whole
                    y = network.advance(y, varied, one * rest).state
                states[rows, column] = y.cpu().numpy()
        return states

    def exported(self) -> Export:
        task = self.task
        initial, parameters = task.starts(task.box.names, task.train.values[:3])
        examples = {"state": initial, "parameters": parameters[:, self.varied]}
        examples["dt"] = np.full(3, self.whole.shortest)
        names = [task.system.parameter_names[index] for index in self.varied]
        ranges, count = self.whole.limits.T.tolist(), len(task.species)
        metadata: dict[str, object] = {
            "parameters": names,
            "state_range": dict(zip(task.species, ranges[:count], strict=True)),
            "parameter_range": dict(zip(names, ranges[count:-1], strict=True)),
            "dt_range": ranges[-1],
        }
        inputs = {name: (torch.tensor(array), "batch") for name, array in examples.items()}
        guarded = GuardedMap(self, self.whole, self.varied)
        return Export(guarded, inputs, ["next_state", "in_range"], metadata)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.times.device)


def _varied_parameters(task: EmulateTask) -> list[int]:
    """Those that vary and that a rate depends on, unlike an equivalence ratio."""
    system, states = task.system, task.train.states[0]
    parameters = task.starts(task.box.names, np.array([task.box.low, task.box.high]))[1]
    usual, found = system.rhs(task.t_start, states, parameters[0]), []
    moving = {*task.box.names, *task.start_rules.formulas}
    for index, name in enumerate(system.parameter_names):
        changed = parameters[0].copy()
        changed[index] = 1.5 * parameters[1, index]
        if name in moving and (system.rhs(task.t_start, states, changed) != usual).any():
            found.append(index)
    return found
