import math

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from methods.contract import Monitor
from methods.parts.emulate.box_emulator import BoxEmulator
from methods.parts.emulate.modes import conserving
from methods.parts.emulate.regression import Regression
from methods.parts.emulator import loss_weights
from methods.parts.networks import perceptron
from problems.tasks import EmulateTask

#: Pairs of conditions and a time are taken about this many at once, to stay in the cache.
CHUNK = 2000
#: The pairs that it trains on. This share of them is drawn from between the scored times.
MOST_PAIRS, SHARE_BETWEEN = 200_000, 0.25
#: A pair is drawn by how far its trajectory moves there, plus this share of the mean move.
EVEN_ODDS = 0.5


class PlainNetwork(BoxEmulator):
    #: From the network's outputs to changes of the species that keep the conservation laws.
    units: Tensor
    #: The examples' first step, over which a straight line leads from the start to the network.
    tau: Tensor

    def __init__(self, task: EmulateTask, hidden: str) -> None:
        super().__init__(task)
        self.network = perceptron(len(task.box.names) + 2, hidden, len(task.species), nn.SiLU)
        self.register_buffer("units", torch.eye(len(task.species)))
        self.register_buffer("tau", torch.tensor(task.resolved_times[1] - task.t_start))

    def time_inputs(self, times: Tensor) -> Tensor:
        """Time and its logarithm, each in [-1, 1]."""
        since, span = torch.maximum(times - self.task.t_start, self.tau), self.task.span
        shares = [since / span, (since / self.tau).log() / (span / self.tau).log()]
        return 2 * torch.stack(shares, dim=1) - 1

    def states(self, values: Tensor, times: Tensor) -> Tensor:
        x, t = self.scaled(values).float()[:, None], self.time_inputs(times).float()[None]
        pairs = torch.cat([x.expand(-1, t.shape[1], -1), t.expand(x.shape[0], -1, -1)], dim=2)
        line = ((times - self.task.t_start) / self.tau).clamp(max=1.0).float()[:, None]
        return torch.addcmul(self.initial(values)[:, None], self.network(pairs) @ self.units, line)

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.predict_in_chunks(times, values, 1 + CHUNK // len(times))


class Mlp(Regression):
    """A plain network from the conditions and a time to the state.

    Its training pairs are drawn more often where a trajectory moves fast, and a quarter lie between
    the scored times. Its last layer is solved exactly.
    """

    name = "mlp"

    steps: PositiveInt = 2000
    batch: PositiveInt = 512

    def build(self, task: EmulateTask) -> PlainNetwork:
        return PlainNetwork(task, self.hidden)

    def fit(self, task: EmulateTask, monitor: Monitor) -> PlainNetwork:
        model, weights = self.build(task).to(monitor.device), torch.tensor(loss_weights(task))
        rows, times, states, importance = _pairs(task, min(MOST_PAIRS, self.steps * self.batch))
        changes = torch.from_numpy(states - task.train.states[rows, 0]).mul_(weights)
        t = model.time_inputs(torch.tensor(times, device=monitor.device))
        x = torch.cat([model.inputs(task.train)[rows], t], dim=1)
        sizes = changes.square().mean(dim=0).sqrt() + 1e-30
        model.units.copy_(conserving(task, weights, sizes.diag()))
        by_row = torch.from_numpy(importance)
        self.regress(model.network, x, changes.div_(sizes), sizes, monitor, model, by_row)
        return model


def _pairs(task: EmulateTask, count: int) -> list[np.ndarray]:
    """Rows of the training examples, times after the start, the states there, and importances.

    The errors lie in fronts, so those are drawn more often, and each draw then counts for less.
    """
    train, found = task.train, []
    moves = np.linalg.norm(np.diff(train.states, axis=1) * loss_weights(task), axis=2)
    for times, states, share in (
        (task.times[1:], train.states[:, 1:], 1 - SHARE_BETWEEN),
        (task.times_between, train.states_between, SHARE_BETWEEN),
    ):
        if len(times) == 0:
            continue
        move = moves[:, np.searchsorted(task.times, times).clip(1, moves.shape[1]) - 1].ravel()
        odds = move + EVEN_ODDS * move.mean() + 1e-300
        picks = np.random.choice(len(odds), math.ceil(share * count), p=odds / odds.sum())
        rows, columns = np.unravel_index(picks, states.shape[:2])
        importance = np.sqrt(odds.mean() / odds[picks])
        found.append((rows, times[columns], states[rows, columns], importance))
    return list(map(np.concatenate, zip(*found, strict=True)))
