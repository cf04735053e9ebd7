"""A reference solution on the scoring grid, and the errors measured against it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from problems.errors import InputError
from problems.system import Model

MAJOR_SHARE = 0.01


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
        for name, is_major, peak in zip(self.model.species, self.major, self.peak, strict=True):
            if is_major and peak == 0:
                raise InputError(f"{name} is zero at every scored time; set t_first or major.")

    @cached_property
    def peak(self) -> np.ndarray:
        return np.abs(self.states).max(axis=0)

    @cached_property
    def change(self) -> np.ndarray:
        return np.abs(self.states - self.model.initial).max(axis=0)

    @cached_property
    def changing(self) -> np.ndarray:
        return (self.change > 0) & (self.peak > 0)

    @cached_property
    def major(self) -> np.ndarray:
        if self.listed_major:
            return np.isin(self.model.species, self.listed_major)
        return self.change >= MAJOR_SHARE * self.change.max()

    def species_rmse(self, predicted: np.ndarray) -> np.ndarray:
        # hypot, because the square of a wild but finite prediction can overflow
        return np.hypot.reduce(predicted - self.states, axis=0, initial=0) / len(predicted) ** 0.5

    def worst_nrmse(self, predicted: np.ndarray, among: np.ndarray) -> float:
        if not np.isfinite(predicted).all():
            return np.inf
        return float((self.species_rmse(predicted)[among] / self.peak[among]).max())

    def nrmse_major(self, predicted: np.ndarray) -> float:
        return self.worst_nrmse(predicted, self.major)
