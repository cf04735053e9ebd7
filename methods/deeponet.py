from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from methods.contract import Method, Monitor, Profiles
from methods.parts.descent import Descent
from methods.parts.emulation.modes import ModalEmulator, PrincipalModes
from methods.parts.emulator import Export
from methods.parts.networks import Hidden, perceptron
from problems.tasks import EmulateTask


class BranchAndModes(ModalEmulator):
    def __init__(self, task: EmulateTask, hidden: str, modes: int) -> None:
        super().__init__(task)
        *inner, self.last = perceptron(len(task.box.names), hidden, modes, nn.SiLU)
        self.inner = nn.Sequential(*inner)

    def mode_weights(self, x: Tensor) -> Tensor:
        return self.last(self.inner(x.float()))

    def parameter_count(self) -> int:
        return super().parameter_count() + self.modes.numel()

    def exported(self) -> Export:
        values, times = torch.tensor(self.task.train.values[:3]), torch.tensor(self.task.times[:5])
        inputs = {"conditions": (values, "batch"), "times": (times, "times")}
        return Export(self, inputs, ["states", "in_range"], {})


class DeepOnet(Method):
    """A network of the conditions weights modes of time, which are principal components."""

    name = "deeponet"
    track = "emulate"
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 30}}

    hidden: Hidden = "96x4"
    modes: Annotated[int, Field(ge=1, le=2000)] = 128
    steps: PositiveInt = 20_000
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-3

    def build(self, task: EmulateTask) -> BranchAndModes:
        return BranchAndModes(task, self.hidden, self.modes)

    def fit(self, task: EmulateTask, monitor: Monitor) -> BranchAndModes:
        principal = PrincipalModes(task, self.modes)
        count = principal.train.shape[1]
        model = BranchAndModes(task, self.hidden, count).to(monitor.device)
        x, validation = (
            model.scaled(torch.tensor(examples.values, device=monitor.device)).float()
            for examples in (task.train, task.validation)
        )
        # The network's outputs are of size 1, and the modes carry the rest.
        spread = principal.train.std(dim=0) + 1e-30
        sizes = torch.cat([torch.ones(1), spread])[:, None, None]
        model.set_modes(principal.physical(count) * sizes)
        wanted, shares = (principal.train / spread).to(x), (spread / spread.norm()).to(x)

        def loss_at(step: int) -> Tensor:
            rows = torch.randint(len(x), (self.batch,))
            errors = (model.mode_weights(x[rows]) - wanted[rows]) * shares
            squares = errors.square().sum() / self.batch
            monitor.log(squares.item())
            return squares.sqrt()

        descent = Descent(model.parameters(), self.steps, self.learning_rate)
        descent.train(monitor.steps(self.steps, model), loss_at, monitor)

        with torch.no_grad():
            _solve_last_layer(model, x, wanted)
            kept = principal.needed(model.mode_weights(validation).cpu() * spread)
            for weight in model.last.parameters():
                weight.data = weight.data[:kept].clone()
        model.set_modes(principal.physical(kept) * sizes[: 1 + kept])
        model.shorten(principal)
        monitor.note("modes", str(kept))
        return model


def _solve_last_layer(model: BranchAndModes, x: Tensor, wanted: Tensor) -> None:
    """Exactly. A slight ridge keeps the weights small enough for single precision."""
    features = nn.functional.pad(model.inner(x), (0, 1), value=1).double()
    normal = features.T @ features
    normal.diagonal().add_(1e-10 * normal.diagonal().mean())
    step = torch.linalg.solve(
        normal, features.T @ (wanted - model.mode_weights(x)).double()
    ).float()
    weight, bias = model.last.parameters()
    weight.add_(step[:-1].T)
    bias.add_(step[-1])
