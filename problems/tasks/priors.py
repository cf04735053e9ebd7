"""What is known of the unknowns before the readings, in NumPy and torch alike."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from problems.formulas.libraries import like
from problems.kinetics.system import Array
from problems.schema.learn import Unknown
from problems.tasks.likelihood import LOG_OF_BASE, costs, on_scale


class Priors:
    """Each is like a reading of its unknown. `values` has the shape (..., unknowns)."""

    def __init__(self, unknowns: Iterable[Unknown]) -> None:
        priors = {place: unknown.prior for place, unknown in enumerate(unknowns) if unknown.prior}
        #: The positions of the unknowns that have one.
        self.places = list(priors)
        self._means, self._sigmas = np.reshape(
            [(prior.mean, prior.sigma) for prior in priors.values()], (-1, 2)
        ).T
        self._log_of_base = np.array([LOG_OF_BASE.get(p.stated_scale, 0) for p in priors.values()])
        self.is_laplace = np.array(["laplace" in p.distribution for p in priors.values()], bool)
        #: A log-normal density has a factor 1 / value, which adds this slope to a residual's cost.
        self.tilts = self._sigmas * [p.distribution.startswith("log-") for p in priors.values()]

    def __len__(self) -> int:
        return len(self.places)

    def residuals(self, values: Array) -> Array:
        scaled = on_scale(values[..., self.places], self._log_of_base)
        return (scaled - like(values, self._means)) / like(values, self._sigmas)

    def negative_log(self, values: Array) -> Any:
        """Of the density, but for a constant."""
        residuals = self.residuals(values)
        return (costs(residuals, self.is_laplace) + like(values, self.tilts) * residuals).sum(-1)
