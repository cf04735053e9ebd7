"""A part of a model's time, for a step that starts later than the model does."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from problems.kinetics.system import Model


@dataclass(frozen=True, kw_only=True)
class Stretch(Model):
    """It has the switches of the whole, and its bound on the steps. Its own would be far finer."""

    whole: Model

    @classmethod
    def of(cls, whole: Model, start: float, end: float) -> Self:
        same = {field.name: getattr(whole, field.name) for field in fields(Model)}
        return replace(cls(**same, whole=whole), t_start=start, t_end=end)

    @property
    def span(self) -> float:
        return self.whole.span

    def _switches_from(self, state: np.ndarray, parameters: np.ndarray, end: float) -> np.ndarray:
        return np.unique(self.whole._switches_from(state, parameters, end).clip(self.t_start, end))
