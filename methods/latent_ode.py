from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.emulate.latent_model import LatentModel, cubic_matrix
from methods.parts.emulate.modes import AFFORDABLE_LOSS, conserving
from methods.parts.emulate.regression import DESCENT_SHARE
from methods.parts.emulator import loss_weights
from methods.parts.networks import Hidden
from methods.parts.soap import SoapDescent
from problems.tasks import EmulateTask

#: A step of the training sees each of its trajectories at this many times.
TIMES_EACH = 8
#: The times between the scored ones count for this much beside those.
WEIGHT_BETWEEN = 0.3
#: A time is drawn by how far its trajectory moves there, plus this share of the mean move.
EVEN_ODDS = 0.5
#: The numbers of stops that are tried in place of decoding every time.
STOPS = (12, 16, 24, 32, 48, 64, 96)


class LatentOde(Method):
    """An autoencoder with a neural ODE between its halves, as in astrochemistry.

    The networks are trained through its fixed Runge-Kutta steps, so on an ignition the learned
    rates hold for that step size only. Decoding is most of its cost, so it decodes only 12 to 96
    times and takes cubics between them, if that adds at most 3% to the validation error.
    """

    name = "latent-ode"
    track = "emulate"
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 4}}
    search_space: ClassVar[SearchSpace] = {
        "latent": [5, 8, 16, 32],
        "hidden": ["32x2", "64x1", "64x2", "128x1"],
        "decoder": ["32x3", "48x3", "64x2", "64x3", "96x2"],
        "intervals": [3, 4, 6, 8, 12],
        "batch": [64, 128, 256],
        "learning_rate": Between(4e-3, 5e-2),
    }

    #: The size of the latent state. Keep it above the number of varied names.
    latent: Annotated[int, Field(ge=1, le=1000)] = 16
    #: The layers from the varied initial values and parameters to the latent state.
    encoder: Hidden = "32x2"
    #: The layers of the ODE's right-hand side.
    hidden: Hidden = "64x1"
    #: The layers from the latent state to the species.
    decoder: Hidden = "64x2"
    #: The Runge-Kutta steps from the start to the end.
    intervals: Annotated[int, Field(ge=3, le=200)] = 4
    steps: PositiveInt = 2000
    #: The trajectories in a step, each at 8 times.
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 2e-2

    def build(self, task: EmulateTask) -> LatentModel:
        layers = self.encoder, self.hidden, self.decoder
        return LatentModel(task, self.latent, *layers, self.intervals)

    def fit(self, task: EmulateTask, monitor: Monitor) -> LatentModel:
        model, device = self.build(task).to(monitor.device), monitor.device
        wanted, shares = _scale(model)
        odds, importance = draws(task)
        x, times = model.inputs(task.train), torch.tensor(task.resolved_times, device=device)
        to_times = cubic_matrix(model.knots, model.clock(times))

        def loss_at(step: int) -> Tensor:
            rows = torch.randint(len(x), (self.batch, 1))
            at = torch.multinomial(odds[rows[:, 0]], TIMES_EACH, replacement=True)
            outputs = model.decoder(to_times[at] @ model.paths(x[rows[:, 0]]))
            weights = (importance[rows, at, None] * shares).to(device)
            loss = ((outputs - wanted[rows, at].to(device)) * weights).norm() / at.numel() ** 0.5
            monitor.log(loss.item() ** 2)
            return loss

        descent = SoapDescent(model.parameters(), self.steps, self.learning_rate)
        descent.train(monitor.steps(self.steps, model, DESCENT_SHARE), loss_at, monitor)
        thin_out(model)
        monitor.note("decoded times", str(len(model.stops) or "all"))
        return model


def _scale(model: LatentModel) -> tuple[Tensor, Tensor]:
    """Sets the decoder's units. Returns the examples in them, and each output's share of a loss."""
    task, weights = model.task, torch.tensor(loss_weights(model.task))
    states = torch.from_numpy(task.resolved_states(task.train))
    spreads, centre = torch.std_mean(states, dim=(0, 1))
    sizes = spreads * weights + 1e-30
    model.centre.copy_(centre)
    model.gains.copy_(weights / sizes)
    model.units.copy_(conserving(task, weights, sizes.diag()))
    return states.sub_(centre).mul_(weights / sizes).float(), (sizes / sizes.norm()).float()


def draws(task: EmulateTask) -> tuple[Tensor, Tensor]:
    """By trajectory and resolved time: the odds of a draw, and the weight that makes up for them.

    The errors lie in fronts, so those are drawn more often.
    """
    times = task.resolved_times
    is_scored = np.isin(times, task.times)
    plain = np.where(is_scored, 1 / is_scored.sum(), WEIGHT_BETWEEN / max((~is_scored).sum(), 1))
    plain /= plain.sum()
    moves = np.linalg.norm(np.diff(task.train.states, axis=1) * loss_weights(task), axis=2)
    moves = moves[:, np.searchsorted(task.times, times).clip(1, moves.shape[1]) - 1] + 1e-30
    factors = (moves / (moves @ plain)[:, None] + EVEN_ODDS) / (1 + EVEN_ODDS)
    return torch.tensor(plain * factors).float(), torch.tensor(factors**-0.5).float()


def thin_out(model: LatentModel) -> None:
    """Gives it the fewest stops that cost little on the validation set, if any do."""
    task, everywhere = model.task, model.stops.new_empty(0)
    true, weights = task.resolved_states(task.validation), loss_weights(task)
    is_scored = np.isin(task.resolved_times, task.times)

    def errors_with(stops: Tensor) -> np.ndarray:
        model.stops = stops
        predicted = model.predict_many(task.resolved_times, task.validation.values)
        by_time = np.square((predicted - true) * weights).sum(axis=(0, 2))
        return np.sqrt([by_time[is_scored].sum(), by_time.sum()])

    limits = (1 + AFFORDABLE_LOSS) * errors_with(everywhere)
    for count in (count for count in STOPS if count < len(task.times)):
        if (errors_with(torch.linspace(0, 1, count).to(everywhere)) <= limits).all():
            return
    model.stops = everywhere
