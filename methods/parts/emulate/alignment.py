"""A trajectory's main transition, and a clock that stands at the same place there for all."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

#: The transition is the mean log time, weighted by this power of the speed. Unlike the time of the
#: highest speed, that moves smoothly with the conditions, and every trajectory has one.
POWER = 4
#: In log time: no transition is narrower, or nearer to an end of the span.
NARROWEST = 1e-7


class Transition(NamedTuple):
    """In log time."""

    centre: float
    width: float
    #: What a shift of the centre would add to the error.
    importance: float


def main_transition(log_times: np.ndarray, weighted: np.ndarray) -> Transition:
    """Of one trajectory, whose species are weighted as in a loss."""
    steps = np.diff(log_times).clip(min=1e-300)
    speeds = np.linalg.norm(np.diff(weighted, axis=0), axis=1) / steps + 1e-30
    middles, shares = log_times[:-1] + steps / 2, (speeds / speeds.max()) ** POWER * steps
    centre = np.average(middles, weights=shares)
    variance = np.average((middles - centre) ** 2 + steps**2 / 12, weights=shares)
    return Transition(centre, np.sqrt(variance), np.sqrt(speeds**2 @ steps))


class AlignedClock:
    """Runs from -1 at the start, through 0 at a transition, to 1 at the end.

    On either side it is proportional to asinh((log time - centre) / width), so it runs fastest in
    the transition. Its tensors have a row per trajectory.
    """

    def __init__(self, centres: Tensor, widths: Tensor, end: Tensor) -> None:
        """A transition that comes after `end` stays just before it."""
        self.centres = torch.minimum(centres, end - NARROWEST).clamp(min=NARROWEST)
        self.widths = widths.clamp(NARROWEST, 1 / NARROWEST)
        self.before = _asinh(self.centres / self.widths)
        self.after = _asinh((end - self.centres) / self.widths)

    def reading(self, log_times: Tensor) -> Tensor:
        offsets = (log_times - self.centres) / self.widths
        return _asinh(offsets.abs()) / torch.where(offsets < 0, -self.before, self.after)

    def log_times(self, readings: Tensor) -> Tensor:
        turns = readings * torch.where(readings < 0, self.before, self.after)
        return self.centres + self.widths * turns.sinh()


def read_at(table: Tensor, readings: Tensor) -> Tensor:
    """Each trajectory at its own readings, from its states at even ones from -1 to 1.

    The clock changes its pace at zero, so a cubic stays on one side of that.
    """
    count, knots, species = table.shape
    half = knots // 2
    places = readings.abs() * half
    first = (places.nan_to_num().floor() - 1).clamp(0, half - 3)
    a = places - first
    b, c, d = a - 1, a - 2, a - 3
    shares = [b * c * d / -6, a * c * d / 2, a * b * d / -2, a * b * c / 6]
    direction = torch.where(readings < 0, -1, 1)
    middle = torch.arange(count, device=table.device)[:, None] * knots + half
    start = middle + direction * first.long()
    rows, table = [start + i * direction for i in range(4)], table.reshape(-1, species)
    if torch.compiler.is_exporting():  # in ONNX, `embedding_bag` becomes a slow loop
        terms = [table[row] * share[..., None] for row, share in zip(rows, shares, strict=True)]
        return sum(terms[1:], terms[0])
    bags, weights = (torch.stack(corners, dim=2).view(-1, 4) for corners in (rows, shares))
    states = nn.functional.embedding_bag(bags, table, mode="sum", per_sample_weights=weights)
    return states.view(count, -1, species)


def _asinh(x: Tensor) -> Tensor:
    """From zero up. ONNX Runtime's has no double precision, and torch's is slow."""
    return (x + (x * x + 1).sqrt()).log()
