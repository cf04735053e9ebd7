"""Fits a network to a table: by SOAP, and then its last layer exactly."""

from collections.abc import Callable
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.emulate.box_emulator import BoxEmulator
from methods.parts.emulate.modes import PrincipalModes
from methods.parts.networks import Hidden
from methods.parts.soap import SoapDescent

#: The last layer's equations are summed over this many rows at a time.
ROWS = 10_000
#: Under a budget, the descent takes this share of the time left. The last layer needs the rest.
DESCENT_SHARE = 0.96


class Regression(Method):
    track = "emulate"
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 10}}
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["32x5", "48x4", "64x3", "64x5", "96x3", "96x4"],
        "batch": [128, 256, 512, 1024],
        "learning_rate": Between(2e-3, 5e-2),
        "steepness": Between(1.0, 10.0),
    }
    #: So many share its steps.
    networks: ClassVar[int] = 1

    hidden: Hidden = "64x5"
    steps: PositiveInt = 3000
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 1.5e-2
    #: The first layer starts this much steeper than usual, which helps with fronts.
    steepness: PositiveFloat = 4.0

    def fit_weights(
        self,
        network: nn.Sequential,
        model: BoxEmulator,
        principal: PrincipalModes,
        set_modes: Callable[[Tensor], None],
        monitor: Monitor,
    ) -> None:
        """Trains the model's network to weight the modes, and keeps the modes that help."""
        task, count = model.task, principal.train.shape[1]
        # The network's outputs are of size 1, and the modes carry the rest.
        spread = principal.train.std(dim=0) + 1e-30
        modes = principal.physical(count) * torch.cat([torch.ones(1), spread])[:, None, None]
        _keep_outputs(network, count)
        set_modes(modes)
        x, wanted = model.inputs(task.train), principal.train / spread
        self.regress(network, x, wanted, spread, monitor, model)
        with torch.no_grad():
            kept = principal.needed(network(model.inputs(task.validation).float()).cpu() * spread)
        _keep_outputs(network, kept)
        set_modes(modes[: 1 + kept])
        monitor.note("modes", str(kept))

    def regress(
        self,
        network: nn.Sequential,
        x: Tensor,
        wanted: Tensor,
        sizes: Tensor,
        monitor: Monitor,
        scored: BoxEmulator | None,
        importance: Tensor | None = None,
        share_of_time: float = DESCENT_SHARE,
    ) -> None:
        """An error counts by its column's entry in `sizes`, and its row's in `importance`."""
        x = x.float()
        wanted, shares = wanted.to(x), (sizes / sizes.norm() / self.batch**0.5).to(x)
        by_row = torch.ones_like(x[:, :1]) if importance is None else importance[:, None].to(x)

        def loss_at(step: int) -> Tensor:
            rows = torch.randint(len(x), (self.batch,)).to(x.device)
            errors = network(x.index_select(0, rows)) - wanted.index_select(0, rows)
            loss = (errors * (shares if importance is None else shares * by_row[rows])).norm()
            monitor.log(loss.item() ** 2)
            return loss

        count = max(self.steps // self.networks, 1)
        for weight in network[0].parameters():
            weight.data *= self.steepness
        descent = SoapDescent(network.parameters(), count, self.learning_rate)
        descent.train(monitor.steps(count, scored, share_of_time), loss_at, monitor)
        _solve_last_layer(network, x, wanted, by_row)


def _keep_outputs(network: nn.Sequential, count: int) -> None:
    for weight in network[-1].parameters():
        weight.data = weight.data[:count].clone()


@torch.no_grad()
def _solve_last_layer(network: nn.Sequential, x: Tensor, wanted: Tensor, by_row: Tensor) -> None:
    """A slight ridge keeps the weights small enough for single precision."""
    inner, last = network[:-1], network[-1]
    weight, bias = last.parameters()
    size = weight.shape[1] + 1
    sums = x.new_zeros(size, size + len(bias), dtype=torch.float64)
    for rows in torch.arange(len(x)).split(ROWS):
        features = inner(x[rows])
        columns = [features, torch.ones_like(by_row[rows]), wanted[rows] - last(features)]
        table = torch.cat(columns, dim=1).double() * by_row[rows]
        sums += table[:, :size].T @ table
    normal, sides = sums[:, :size], sums[:, size:]
    normal.diagonal().add_(1e-10 * normal.diagonal().mean())
    step = torch.linalg.solve(normal, sides).float()
    weight.add_(step[:-1].T)
    bias.add_(step[-1])
