"""Where a premixed flame's front stands in its row of cells.

Profiles have the shape (..., cells, species), with the fresh gas first.
"""

import numpy as np

#: The front is the part of the temperature's rise between these shares of it.
LOW, HIGH = 0.2, 0.6


def position(profiles: np.ndarray) -> np.ndarray:
    """In cells. It is a sum of smooth terms, so it moves evenly as the front crosses a cell."""
    reached = np.maximum.accumulate(profiles[..., 0], axis=-1)
    rise = reached - reached[..., :1]
    share = (rise / rise[..., -1:].clip(min=1) - LOW) / (HIGH - LOW)
    return (1 + np.cos(np.pi * share.clip(0, 1))).sum(axis=-1) / 2


def resampled(profiles: np.ndarray, places: np.ndarray) -> np.ndarray:
    """At `places` with shape (..., count), by cubics. Beyond its ends a profile is level."""
    *shape, count, species = profiles.shape
    cell, share = np.divmod(np.nan_to_num(places).clip(0, count - 1), 1)
    firsts = count * np.arange(np.prod(shape, dtype=int)).reshape(*shape, 1)
    found, nodes, in_a_row = np.zeros(()), (-1, 0, 1, 2), profiles.reshape(-1, species)
    for node in nodes:
        weight = np.prod([(share - k) / (node - k) for k in nodes if k != node], axis=0)
        rows = firsts + (cell.astype(int) + node).clip(0, count - 1)
        found = found + weight[..., None] * in_a_row[rows]
    return found
