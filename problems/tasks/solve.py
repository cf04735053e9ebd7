"""What the solve track gives a method."""

from dataclasses import dataclass

import numpy as np

from problems.kinetics.system import Model
from problems.tasks.sizes import typical_sizes


@dataclass(frozen=True, kw_only=True)
class SolveTask(Model):
    """The equations and initial values, and the same few hints for every method."""

    #: The first scored time after the start.
    t_first: float
    #: Each species' largest value, rounded to a power of ten. Without hints, it is a guess.
    peak: np.ndarray
    #: The same for its largest distance from its initial value.
    change: np.ndarray
    #: The QSS species that the problem lists.
    qss: tuple[str, ...]
    #: Those that a classical solve chose. That search can take a minute, so it is made only for a
    #: method that `wants_auto_qss`.
    auto_qss: tuple[str, ...] = ()
    #: If false, nothing in the task comes from a classical solve.
    has_hints: bool = True

    @property
    def typical_size(self) -> np.ndarray:
        """What a species' absolute tolerance refers to."""
        return typical_sizes(self, self.peak)
