"""Chooses QSS species.

Short-lived candidates are tried together, and else by halves, the shortest-lived first. A trial
estimates the floor from a hastened system, and the final set's own reduced system confirms it. If
no set passes, the search is repeated with a higher limit on the floor.
"""

import numpy as np

from problems.answer import Answer
from problems.kinetics.resting import is_resting
from problems.kinetics.time_scales import lifetimes
from problems.qssa.floor import estimated_floor, qss_floor

#: A candidate lives at most this share of the time since the start, at this share of the grid.
SHORT_LIFE, MOSTLY = 0.1, 0.8
#: The floor that a choice may have; the second serves where no species meets the first.
ACCEPTED_FLOORS = (1e-3, 1e-2)
#: The search estimates the floor of at most this many sets, and solves this many reduced systems.
MOST_TRIALS, MOST_CONFIRMATIONS = 24, 3


def choose_qss(answer: Answer) -> tuple[str, ...]:
    """Short-lived species, as far as the reduced system stays solvable and accurate."""
    if answer.model.events:  # a reduced system cannot follow them
        return ()
    candidates, floors = short_lived(answer), dict[frozenset[str], float]()

    def floor_of(qss: list[str]) -> float:
        if frozenset(qss) not in floors and len(floors) < MOST_TRIALS:
            floors[frozenset(qss)] = estimated_floor(answer, qss, max(ACCEPTED_FLOORS))
        return floors.get(frozenset(qss), np.inf)

    def extend(kept: list[str], offered: list[str], floor: float) -> list[str]:
        """Takes all that is offered if that works, and otherwise tries each half in turn."""
        if not offered or floor_of(kept + offered) <= floor:
            return kept + offered
        if len(offered) == 1:
            return kept
        half = len(offered) // 2
        return extend(extend(kept, offered[:half], floor), offered[half:], floor)

    for accepted in ACCEPTED_FLOORS:
        for _ in range(MOST_CONFIRMATIONS):
            if not (chosen := extend([], candidates, accepted)):
                break
            # The true floor replaces the estimate, so a repeated search goes another way.
            floors[frozenset(chosen)] = floor = qss_floor(answer, chosen)
            if floor <= accepted:
                return tuple(name for name in answer.model.species if name in chosen)
    return ()


def short_lived(answer: Answer) -> list[str]:
    """From the shortest-lived on."""
    model = answer.model
    later = answer.times > model.t_start
    times = answer.times[later]
    shares = lifetimes(model.system, times, answer.states[later]) / (times - model.t_start)[:, None]
    typical = np.quantile(shares, MOSTLY, axis=0, method="lower")
    can_be_fast = answer.is_amount & ~model.is_signed
    can_be_fast &= ~is_resting(model, answer.times, answer.states)
    return [
        model.species[index]
        for index in np.argsort(typical, kind="stable")
        if typical[index] <= SHORT_LIFE and answer.changing[index] and can_be_fast[index]
    ]
