"""How large each species gets, for tolerances and scales."""

import math

import numpy as np

from problems.kinetics.system import Model

#: Rounding turns a little below 10**0.5, a value that a problem may well start from or tend to.
OFF_THE_TIE = 1e-4


def typical_sizes(model: Model, peak: np.ndarray) -> np.ndarray:
    """What absolute tolerances refer to: the peak, or a smaller seed. Never zero."""
    peak = np.where(peak > 0, np.maximum(peak, model.system.resolution), peak.max() or 1.0)
    return np.where(model.initial > 0, np.minimum(peak, model.initial), peak)


def stated_sizes(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Guesses at each species' peak and change, from the initial values and conservation laws.

    An amount may reach the largest initial one, or what a conserved total allows, if there is one.
    A temperature and a fixed species may be in other units, and so keep their own sizes.
    """
    initial, laws = np.abs(model.initial), model.system.conservation_laws
    is_temperature = np.array([name == model.temperature for name in model.species])
    is_constant = laws[np.count_nonzero(laws, axis=1) == 1].any(axis=0)
    is_apart = is_temperature | np.isin(model.species, model.fixed) | is_constant
    common = initial[~is_apart].max(initial=0) or 1.0

    totals = laws[(laws >= 0).all(axis=1) & (laws @ initial > 0)]
    with np.errstate(divide="ignore"):
        allowed = ((totals @ initial)[:, None] / np.abs(totals)).min(axis=0, initial=np.inf)
    peak = np.where(np.isfinite(allowed), allowed, common)
    peak = nearest_power_of_ten(np.where(is_apart & (initial > 0), initial, peak))
    return peak, np.where(is_constant, 0, peak)


def nearest_power_of_ten(values: np.ndarray) -> np.ndarray:
    """Zero stays zero. Each is read from text, as `10.0 ** x` differs between machines."""
    return np.array(
        [float(f"1e{round(math.log10(x) + OFF_THE_TIE)}") if x else 0.0 for x in values]
    )
