"""The scores, in float64. docs/scores.md defines each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.errors import InputError
from problems.system import Model

MAJOR_SHARE = 0.01
#: Below this share of its peak, a species counts as zero in the logarithmic error.
LOG_FLOOR = 1e-10


@dataclass(frozen=True)
class Answer:
    """The reference solution of one model on the scoring grid."""

    model: Model
    times: np.ndarray
    states: np.ndarray
    listed_major: Sequence[str] = ()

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

    def scores(self, predicted: np.ndarray) -> dict[str, float]:
        rmse = np.hypot.reduce(self.species_rmse(predicted)) / predicted.shape[1] ** 0.5
        scores = {
            "nrmse_major": self.nrmse_major(predicted),
            "nrmse_all": self.worst_nrmse(predicted, self.changing),
            "rmse": rmse,
            "relative_l2": rmse / np.sqrt(np.mean(self.states**2)),
            "log10_error": self._log10_error(predicted),
            "conservation_error": self._conservation_error(predicted),
            "most_negative": min(predicted.min(), 0.0),
        }
        return {name: float(value) for name, value in scores.items()}

    def _log10_error(self, predicted: np.ndarray) -> float:
        floor = LOG_FLOOR * self.peak[self.changing]
        ours, true = (np.maximum(y[:, self.changing], floor) for y in (predicted, self.states))
        return float(np.sqrt(np.mean((np.log10(ours) - np.log10(true)) ** 2)))

    def _conservation_error(self, predicted: np.ndarray) -> float:
        laws = self.model.system.conservation_laws
        drift = np.abs((predicted - self.model.initial) @ laws.T).max(axis=0)
        total = (np.abs(self.states) @ np.abs(laws).T).max(axis=0)
        return float((drift[total > 0] / total[total > 0]).max(initial=0.0))
