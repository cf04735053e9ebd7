"""The stretches of time between switches."""

from itertools import pairwise

import numpy as np

from problems.kinetics.system import Model


def smooth_pieces(model: Model, end: float) -> list[tuple[float, float]]:
    """A solver restarts at each switch: it can neither miss one nor stall on it."""
    switches = model.system.switch_times(model.t_start, end)
    return list(pairwise([model.t_start, *switches.tolist(), end]))


def interior(start: float, end: float) -> tuple[float, float]:
    """A hair inside a piece, where a jump at either end has the piece's own value."""
    return start + 4 * np.spacing(abs(start)), end - 4 * np.spacing(abs(end))
