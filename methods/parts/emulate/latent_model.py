"""An autoencoder with a neural ODE between its halves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torchdiffeq
from torch import Tensor, nn

from methods.parts.emulate.box_emulator import BoxEmulator
from methods.parts.networks import perceptron
from problems.cubics import cubic_terms
from problems.tasks import EmulateTask

#: A factor on the latent rates, so that an untrained path already has some length.
SPEED = 3.0
#: A logarithmic clock follows a transient down to this share of the first scored time.
EARLIEST = 0.01
#: So many paths are solved at once, and so many latent states decoded, to stay in the cache.
PATHS_AT_ONCE, STATES_AT_ONCE = 2000, 4000


class Readout(NamedTuple):
    """What leads from a latent path to the states at some times."""

    #: A matrix from the path to the latent states that are decoded: the stops', or the times'.
    to_latents: Tensor
    #: A column: the share of the decoded change that each time gets.
    line: Tensor
    #: With stops, a matrix from their changes and the initial values to the states at the times.
    to_times: Tensor | None


class LatentModel(BoxEmulator):
    """The ODE runs on a clock from 0 to 1, in even steps, and cubics read its path between them."""

    #: The clock's readings at the ends of the steps.
    knots: Tensor
    #: If there are any, only these readings are decoded, and cubics read the species between them.
    stops: Tensor
    #: The examples' first step, over which a straight line leads from the start to the decoder.
    first_step: Tensor
    #: The decoder gives (state - centre) * gains. A trace's gain may be beyond single precision.
    centre: Tensor
    gains: Tensor
    #: From a difference of its outputs to changes of the species that keep the conservation laws.
    units: Tensor

    def __init__(
        self, task: EmulateTask, latent: int, encoder: str, rates: str, decoder: str, intervals: int
    ) -> None:
        super().__init__(task)
        species = len(task.species)
        self.encoder = perceptron(len(task.box.names), encoder, latent, nn.SiLU)
        self.rates = perceptron(latent, rates, latent, nn.SiLU)
        self.decoder = perceptron(latent, decoder, species, nn.SiLU)
        self.register_buffer("knots", torch.linspace(0, 1, intervals + 1), persistent=False)
        self.register_buffer("stops", torch.empty(0))
        self.register_buffer("first_step", torch.tensor(task.resolved_times[1] - task.t_start))
        self.register_buffer("centre", torch.zeros(species).double())
        self.register_buffer("gains", torch.ones(species).double())
        self.register_buffer("units", torch.eye(species))

    def clock(self, times: Tensor) -> Tensor:
        """Logarithmic, as the grid may be. On a linear one it is half so, for early transients."""
        task, since = self.task, times - self.task.t_start
        tau = self.first_step.clamp(min=EARLIEST * (task.tau or 0))
        reading = (1 + since / tau).log() / (1 + task.span / tau).log()
        return reading if task.is_logarithmic else (reading + since / task.span) / 2

    def paths(self, x: Tensor) -> Tensor:
        """From conditions in [-1, 1], with shape (rows, knots, latent)."""
        start = self.encoder(x.float())
        if torch.compiler.is_exporting():
            return _unrolled(self._slope, start, len(self.knots) - 1)
        solved = torchdiffeq.odeint(lambda _, z: self._slope(z), start, self.knots, method="rk4")
        return solved.transpose(0, 1).contiguous()

    def states(self, values: Tensor, times: Tensor) -> Tensor:
        readout = self._readout(times)
        table = self._decode(self.paths(self.scaled(values)), self.initial(values), readout)
        return table if readout.to_times is None else readout.to_times @ table

    @torch.inference_mode()
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        states = np.empty((len(values), len(times), len(self.task.species)), np.float32)
        rows, t = (torch.tensor(array, device=self.edges.device) for array in (values, times))
        readout, results = self._readout(t), torch.from_numpy(states).split(PATHS_AT_ONCE)
        to_times = None if readout.to_times is None else readout.to_times.cpu().numpy()
        size = 1 + STATES_AT_ONCE // len(readout.to_latents)
        for chunk, result in zip(rows.split(PATHS_AT_ONCE), results, strict=True):
            columns = self.paths(self.scaled(chunk)), self.initial(chunk), result
            for paths, initial, part in zip(*(c.split(size) for c in columns), strict=True):
                table = self._decode(paths, initial, readout)
                if to_times is None:
                    part.copy_(table)
                else:  # NumPy's products with few species are faster than torch's
                    np.matmul(to_times, table.cpu().numpy(), out=part.numpy())
        return states

    def _readout(self, times: Tensor) -> Readout:
        line = ((times - self.task.t_start) / self.first_step).clamp(max=1.0).float()[:, None]
        readings = self.clock(torch.maximum(times, self.task.t_start + self.first_step))
        if len(self.stops) == 0:
            return Readout(cubic_matrix(self.knots, readings), line, None)
        columns = [line * cubic_matrix(self.stops, readings), torch.ones_like(line)]
        return Readout(cubic_matrix(self.knots, self.stops), line, torch.cat(columns, dim=1))

    def _decode(self, paths: Tensor, initial: Tensor, readout: Readout) -> Tensor:
        """The states at the times, or what `readout.to_times` takes."""
        start = initial[:, None]
        outputs = self.decoder(readout.to_latents @ paths)
        changes = (outputs - ((start - self.centre) * self.gains).float()) @ self.units
        if readout.to_times is None:
            return torch.addcmul(start, changes, readout.line)
        return torch.cat([changes, start], dim=1)

    def _slope(self, latent: Tensor) -> Tensor:
        return SPEED * self.rates(latent)


def cubic_matrix(knots: Tensor, readings: Tensor) -> Tensor:
    """Its product with a row per knot has a row per reading."""
    columns = torch.arange(len(knots), device=knots.device)
    terms = cubic_terms(torch, knots.double(), readings.double(), None)
    first, *others = ((index[:, None] == columns) * share[:, None] for index, share in terms)
    return sum(others, first).float()


def _unrolled(slope: Callable[[Tensor], Tensor], start: Tensor, intervals: int) -> Tensor:
    """What torchdiffeq's `rk4` does, the 3/8 rule. Its own loop cannot be exported."""
    path, h = [start], 1 / intervals
    for _ in range(intervals):
        z = path[-1]
        a = h * slope(z)
        b = h * slope(z + a / 3)
        c = h * slope(z + b - a / 3)
        d = h * slope(z + a - b + c)
        path.append(z + (a + 3 * (b + c) + d) / 8)
    return torch.stack(path, dim=1)
