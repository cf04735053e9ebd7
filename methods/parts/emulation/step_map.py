"""A network from a state and a time step to the next state."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.emulator import Export, ResolvingEmulator, Stepper
from methods.parts.networks import perceptron
from problems.tasks import EmulateTask

CHUNK = 1000
#: A species is followed in relative terms down to this share of its peak, at most.
DEEPEST = 1e-8
#: Steps are trained up to this many of the grid's longest.
LONGEST = 4
#: A state counts as in range up to this share beyond that of the training states.
SLACK = 0.02
OVERSHOOT = 0.01


class Step(NamedTuple):
    state: Tensor
    #: The stretched state as the network gave it, before the conservation laws.
    raw: Tensor
    #: The network's inputs, which lie in [-1, 1] where it was trained.
    inputs: Tensor


class StepMap(ResolvingEmulator, Stepper):
    """Works on z = asinh(y / floor), in which traces that will grow keep their digits.

    Each species moves by a fast and a slow term, each an amplitude times dt / (dt + time scale)
    from the network. So a move vanishes with dt, and levels off once the species has relaxed.
    """

    floor: Tensor
    centre: Tensor
    half_width: Tensor
    moves: Tensor
    laws: Tensor
    limits: Tensor

    def __init__(self, task: EmulateTask, hidden: str) -> None:
        super().__init__(task)
        states, count = task.train.states, len(task.species)
        first = np.median(np.abs(states[:, 1:]).min(axis=1), axis=0)
        floor = np.where(task.peak > 0, np.maximum(first / 3, DEEPEST * task.peak), 1)
        floor = np.where(task.is_signed, np.maximum(task.peak, floor), floor)
        self.register_buffer("floor", torch.tensor(floor))

        self.varied = _varied_parameters(task)
        values = np.vstack([task.train.values, task.box.low, task.box.high])
        initial, parameters = task.starts(task.box.names, values)
        seen, parameters = np.vstack([initial, *task.extremes]), parameters[:, self.varied]
        self.is_positive = bool(
            (task.starts(task.box.names, task.box.low[None])[1][:, self.varied] > 0).all()
        )
        gaps = np.diff(task.times)
        self.shortest, self.longest = float(gaps.min()), min(LONGEST * float(gaps.max()), task.span)
        self.finest = float(self.times.diff().min())
        extremes = [
            np.array([seen.min(axis=0), seen.max(axis=0)]),
            np.array([parameters.min(axis=0), parameters.max(axis=0)]),
            np.array([self.shortest, self.longest]),
        ]
        y, p, dt = map(torch.tensor, extremes)
        low, high = self._unscaled_inputs(self.stretched(y), p, dt)
        self.register_buffer("centre", (low + high) / 2)
        self.register_buffer("half_width", (high - low) / 2 + 1e-9 * (1 + high.abs()))
        self.register_buffer("limits", torch.cat([y, p, dt[:, None]], dim=1))
        is_moving = np.ptp(task.extremes, axis=0).max(axis=0) > 0
        self.register_buffer("moves", torch.tensor(is_moving * 1.0))
        laws = task.system.conservation_laws
        self.register_buffer("laws", torch.tensor(laws[(laws * is_moving).any(axis=1)]))
        self.network = perceptron(len(low), hidden, 4 * count, nn.SiLU)
        with torch.no_grad():
            for weight in self.network[-1].parameters():
                weight.mul_(0.01)

    def load(self, weights: Mapping[str, Tensor]) -> None:
        super().load(weights)
        self.finest = float(self.times.diff().min())

    def stretched(self, y: Tensor) -> Tensor:
        # Written out, as ONNX Runtime has no asinh or sinh in double precision.
        x = y / self.floor
        return (x.abs() + (x * x + 1).sqrt()).log() * torch.where(x < 0, -1, 1)

    def advance(self, y: Tensor, parameters: Tensor, dt: Tensor) -> Step:
        z = self.stretched(y)
        inputs = (self._unscaled_inputs(z, parameters, dt) - self.centre) / self.half_width
        outputs = self.network(inputs.float()).unflatten(1, (2, 2, -1))
        lengths = torch.stack([dt / self.shortest, dt / self.longest], dim=1).log().float()
        # Time scales stay near the trained steps: far from them a term would get no gradient.
        decades = math.log(self.longest / self.finest) + 1
        speeds = decades * torch.tanh(outputs[:, 1] * (4 / decades))
        moves = outputs[:, 0] * torch.sigmoid(speeds + lengths[:, :, None])
        move = moves.sum(dim=1).double() * (2 * self.half_width[: y.shape[1]] * self.moves)
        # No step leads far out of the trained range. The gradient passes, to lead it back.
        centre, reach = self.centre[: y.shape[1]], (1 + OVERSHOOT) * self.half_width[: y.shape[1]]
        held = (z + move).clamp(z.minimum(centre - reach), z.maximum(centre + reach))
        grown = (held.detach() + (move - move.detach())).exp()
        new = y + self.moves * (self.floor * (grown - 1 / grown) / 2 - y)
        return Step(self._conserving(y, new), z + move, inputs)

    def forward(self, state: Tensor, parameters: Tensor, dt: Tensor) -> tuple[Tensor, Tensor]:
        new, _, inputs = self.advance(state, parameters, dt)
        # Shorter steps are trained only as the last one of a prediction: in a row they drift.
        is_too_short = (dt < (1 - SLACK / 2) * self.shortest) & (dt != 0)
        faults = (~(inputs.abs() <= 1 + SLACK)).long().sum(dim=1) + is_too_short.long()
        return new, faults == 0

    @torch.inference_mode()
    def step_many(self, states: np.ndarray, parameters: np.ndarray, dt: np.ndarray) -> np.ndarray:
        parts = (
            self._tensor(part).split(CHUNK) for part in (states, parameters[:, self.varied], dt)
        )
        return (
            torch.cat([self.advance(*part).state for part in zip(*parts, strict=True)])
            .cpu()
            .numpy()
        )

    @torch.inference_mode()
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Steps along the grid. A time between two of its points gets a last step of its own."""
        task = self.task
        beyond = np.arange(task.t_end, times[-1], self.longest / LONGEST)[1:]
        nodes = np.concatenate([task.times[task.times <= times[-1]], beyond])
        last = np.searchsorted(nodes, times + 1e-12 * np.abs(times), side="right") - 1
        initial, parameters = task.starts(task.box.names, values)
        states = np.empty((len(values), len(times), len(task.species)))
        for start in range(0, len(values), CHUNK):
            rows = slice(start, start + CHUNK)
            y, own = self._tensor(initial[rows]), self._tensor(parameters[rows][:, self.varied])
            one, path = torch.ones_like(y[:, 0]), [y]
            for dt in np.diff(nodes):
                path.append(self.advance(path[-1], own, one * dt).state)
            for column, (node, rest) in enumerate(zip(last, times - nodes[last], strict=True)):
                y = self.advance(path[node], own, one * rest).state if rest > 0 else path[node]
                states[rows, column] = y.cpu().numpy()
        return states

    def exported(self) -> Export:
        task = self.task
        initial, parameters = task.starts(task.box.names, task.train.values[:3])
        examples = {"state": initial, "parameters": parameters[:, self.varied]}
        examples["dt"] = np.full(3, self.shortest)
        names = [task.system.parameter_names[index] for index in self.varied]
        ranges, count = self.limits.T.tolist(), len(task.species)
        metadata: dict[str, object] = {
            "parameters": names,
            "state_range": dict(zip(task.species, ranges[:count], strict=True)),
            "parameter_range": dict(zip(names, ranges[count:-1], strict=True)),
            "dt_range": ranges[-1],
        }
        inputs = {name: (torch.tensor(array), "batch") for name, array in examples.items()}
        return Export(self, inputs, ["next_state", "in_range"], metadata)

    def _unscaled_inputs(self, z: Tensor, parameters: Tensor, dt: Tensor) -> Tensor:
        own = parameters.log() if self.is_positive else parameters
        length = dt.clamp(min=self.shortest).log()
        if self.finest < self.shortest:
            # However many decades lie below the grid's steps, they get as much room as those do.
            below = (dt.clamp(self.finest, self.shortest) / self.shortest).log()
            above, depth = (math.log(x / self.shortest) for x in (self.longest, self.finest))
            length = length + below * min(above / -depth, 1)
        return torch.cat([z, own, length[:, None]], dim=1)

    def _conserving(self, old: Tensor, new: Tensor) -> Tensor:
        """Restores each law, and changes every species in proportion to its size to do so."""
        sizes = self.moves * (new.abs() + self.floor).detach()
        done: list[tuple[Tensor, Tensor]] = []
        for law in self.laws:  # Gram-Schmidt, so that restoring one law keeps those before it
            for earlier, direction in done:
                law = law - (law * direction).sum(dim=-1, keepdim=True) * earlier
            direction = (
                law
                * sizes
                / ((law * law * sizes).sum(dim=-1, keepdim=True) + 1e-30 * self.floor.min())
            )
            new = new - ((new - old) * law).sum(dim=-1, keepdim=True) * direction
            done.append((law, direction))
        return new

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.floor.device)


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
