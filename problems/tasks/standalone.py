"""How the generated solver is set up for a user's own program, of whose cells nothing is known."""

from functools import partial

import numpy as np

from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model
from problems.solvers.batches import solve_one
from problems.solvers.settings import SolverSettings
from problems.solvers.signs import survey_times
from problems.solvers.traces import surveyed
from problems.solvers.work import SolverError
from problems.tasks.sizes import nearest_power_of_ten, stated_sizes, typical_sizes

#: The share of its size below which a species' tolerance is absolute.
FLOOR = 1e-6
#: From this tolerance up, three stages are cheaper than six.
LOOSE_RTOL, LOOSE_SCHEME, TIGHT_SCHEME = 1e-3, "ros3", "rodas"
#: A looser tolerance counts as this, or an ignition could end hundreds of kelvin off.
LOOSEST_SAFE_RTOL = 3e-2
#: A cell gets a second try if an amount ends below zero by so many absolute tolerances. A chain
#: reaction has then grown an undershoot within the step.
MOST_UNDERSHOOT = 10
#: As a share of dt.
FIRST_STEP = 1.0
#: The second is a share of the smallest initial value.
SURVEY_RTOL, SURVEY_ATOL = 1e-5, 1e-14


def cell_settings(rtol: float, floors: np.ndarray) -> SolverSettings:
    scheme = LOOSE_SCHEME if rtol >= LOOSE_RTOL else TIGHT_SCHEME
    return SolverSettings(rtol, rtol * floors, scheme, first_step=FIRST_STEP)


def tolerance_floors(model: Model, share: float = FLOOR) -> np.ndarray:
    """A gas's own mixture may never ignite, so each of its mass fractions has the size 1."""
    if isinstance(model.system, Reactor):
        return np.full(len(model.species), share)
    return share * nearest_power_of_ten(_surveyed_sizes(model))


def _surveyed_sizes(model: Model) -> np.ndarray:
    smallest = min(np.abs(model.initial[model.initial != 0]), default=1.0)
    times, atol = survey_times(model, model.t_end), SURVEY_ATOL * smallest
    try:
        states, troughs = surveyed(
            model, times, partial(solve_one, model, times, SURVEY_RTOL), atol
        )
    except SolverError:  # the user's conditions may have a solution all the same
        return typical_sizes(model, stated_sizes(model)[0])
    peak = np.abs(states).max(axis=0)
    return np.minimum(typical_sizes(model, np.where(peak > atol, peak, smallest)), troughs)
