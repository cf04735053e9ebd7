"""A reference solution on the scoring grid, and the errors measured against it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from problems.errors import InputError
from problems.system import Model

MAJOR_SHARE = 0.01
#: A species with less than this share of its initial value left at every scored time is used up.
USED_UP = 1e-12


@dataclass(frozen=True)
class Answer:
    """The reference solution of one model on the scoring grid."""

    model: Model
    times: np.ndarray
    states: np.ndarray
    listed_major: Sequence[str] = ()
    #: Identifies the model in the cache.
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        if not self.changing.any():
            raise InputError("no species changes, so nothing can be scored; check [species].")
        for index in np.flatnonzero(self.major & ~self.is_present):
            name = self.model.species[index]
            raise InputError(
                f"major: {name} is zero at every scored time; remove it from the list."
            )

    @cached_property
    def peak(self) -> np.ndarray:
        return np.abs(self.states).max(axis=0)

    @cached_property
    def change(self) -> np.ndarray:
        return np.abs(self.states - self.model.initial).max(axis=0)

    @cached_property
    def is_present(self) -> np.ndarray:
        """The others have no peak to measure an error by, only the solver's noise."""
        return self.peak > USED_UP * self.model.initial

    @cached_property
    def changing(self) -> np.ndarray:
        return (self.change > 0) & self.is_present

    @cached_property
    def major(self) -> np.ndarray:
        if self.listed_major:
            return np.isin(self.model.species, self.listed_major)
        return self.changing & (self.change >= MAJOR_SHARE * self.change[self.changing].max())

    def species_rmse(self, predicted: np.ndarray) -> np.ndarray:
        # hypot, because the square of a wild but finite prediction can overflow
        return np.hypot.reduce(predicted - self.states, axis=0, initial=0) / len(predicted) ** 0.5

    def worst_nrmse(self, predicted: np.ndarray, among: np.ndarray) -> float:
        if not np.isfinite(predicted).all():
            return np.inf
        return float((self.species_rmse(predicted)[among] / self.peak[among]).max())

    def nrmse_major(self, predicted: np.ndarray) -> float:
        return self.worst_nrmse(predicted, self.major)
