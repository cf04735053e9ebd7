"""Sees a growing mode in the pivots of shift I - J, which a step has factorised anyway.

A real mode that grows at the rate r takes a pivot down from `shift` by about r. It is no proof:
a complex pair may hide.
"""

from typing import Any

import casadi

#: A trace that grows changes by more than this share in a stage.
MOVING = 0.1
#: A smaller change, as a share of the value, may be rounding.
NOISE = 1e-13


def growth_rate(inverse_pivots: Any, shift: Any, y: Any, stage: Any, new: Any) -> Any:
    """Of the fastest mode, and `shift` if it is at least that. `stage` solves for the rates,
    and the step leads to `new`."""
    inverses, largest, is_odd = inverse_pivots.nonzeros(), 1 / shift, 0
    species = zip(inverses, y.nonzeros(), stage.nonzeros(), (new - y).nonzeros(), strict=False)
    for inverse, value, change, step in species:
        # A low pivot alone may be an activator that its inhibitor holds still.
        moves = casadi.fabs(change) > MOVING * casadi.fabs(value)
        # Short of its pole, a scheme may turn a growing departure from rest into its opposite.
        reverses = (change * step < 0) * (casadi.fabs(change) > NOISE * casadi.fabs(value))
        seen = casadi.if_else(inverse < 0, casadi.inf, inverse)
        largest = casadi.fmax(largest, casadi.if_else(moves + reverses, seen, 0))
        # What is absent, and not produced, cannot grow.
        is_odd = is_odd != (inverse < 0) * (moves + (value != 0) > 0)
    # A negative determinant proves a mode, even one that only departs from an unstable rest.
    for inverse in inverses[y.numel() :]:
        is_odd = is_odd != (inverse < 0)
    return casadi.if_else(is_odd, shift, shift - 1 / largest)
