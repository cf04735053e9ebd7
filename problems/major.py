"""Which species matter most: the one rule for scores and for losses."""

from collections.abc import Sequence

import numpy as np

from problems.kinetics.system import Model

#: A species is major if its change is at least this share of the largest change.
MAJOR_SHARE = 0.01
MINOR_WEIGHT = 0.1


def major_species(model: Model, change: np.ndarray, listed: Sequence[str]) -> np.ndarray:
    """Those that the file lists, or else those that change most. A temperature always counts."""
    is_temperature = np.array([name == model.temperature for name in model.species])
    if listed:
        return np.isin(model.species, listed) | is_temperature & (change > 0)
    threshold = MAJOR_SHARE * change[~is_temperature].max(initial=0)
    return (change > 0) & ((change >= threshold) | is_temperature)


def error_weights(
    model: Model, initial: np.ndarray, low: np.ndarray, high: np.ndarray, listed: Sequence[str]
) -> np.ndarray:
    """For each species, what turns an error into a share of its peak, less for minor ones.

    The arrays have a row per trajectory: its first, lowest and highest values.
    """
    change = np.maximum(high - initial, initial - low).max(axis=0)
    peak = np.maximum(high, -low).max(axis=0).clip(min=model.system.resolution)
    shares = np.where(major_species(model, change, listed), 1, MINOR_WEIGHT) * (change > 0)
    return shares / np.where(peak > 0, peak, 1)
