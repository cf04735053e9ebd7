"""What predictions are scored against, and the errors measured against it."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from problems.errors import InputError
from problems.kinetics.system import Model
from problems.major import major_species
from problems.schema.values import Conditions

#: A species with less than this share of its initial value left at every scored time is used up.
USED_UP = 1e-12


@dataclass(frozen=True)
class Answer:
    """Reference solutions or measurements, a row per time. Several trajectories are pooled."""

    model: Model
    times: np.ndarray
    #: NaN where nothing was measured.
    states: np.ndarray
    listed_major: Sequence[str] = ()
    #: Identifies the model in the cache.
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: Each trajectory's conditions, and for each row the index of its trajectory.
    conditions: Sequence[Conditions] = ({},)
    trajectory: np.ndarray | int = 0
    #: For a part of the measurements: all of them, which give the peaks and the major species.
    whole: "Answer | None" = None
    #: Measured formulas, whose columns follow the species'.
    observables: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.changing.any():
            raise InputError("no species changes, so nothing can be scored; check [species].")
        for index in np.flatnonzero(self.major & ~self.is_present):
            name = self.names[index]
            raise InputError(
                f"major: {name} is zero at every scored time; remove it from the list."
            )
        if not self.major.any():
            raise InputError("no major species is among the scored readings; see major or holdout.")

    @property
    def fields(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.species + self.observables

    @cached_property
    def starts(self) -> np.ndarray:
        """The initial values of each row's trajectory. An observable's size counts from zero."""
        initial = np.array([self.model.under(changes).initial for changes in self.conditions])
        return np.pad(initial, [(0, 0), (0, len(self.observables))])[self.trajectory]

    @cached_property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.states)

    @cached_property
    def scored(self) -> np.ndarray:
        return self.is_known.any(axis=0) & ~np.isin(self.names, self.model.fixed)

    @cached_property
    def is_amount(self) -> np.ndarray:
        """Scored, and not the temperature, whose unit is another."""
        return self.scored & [name != self.model.temperature for name in self.names]

    @cached_property
    def peak(self) -> np.ndarray:
        return self.whole.peak if self.whole else _largest(self.states)

    @cached_property
    def change(self) -> np.ndarray:
        return self.whole.change if self.whole else _largest(self.states - self.starts)

    @cached_property
    def is_present(self) -> np.ndarray:
        """The others have no peak to measure an error by, only the solver's noise."""
        return self.peak > USED_UP * np.abs(np.atleast_2d(self.starts)).max(axis=0)

    @cached_property
    def changing(self) -> np.ndarray:
        return (self.change > 0) & self.is_present & self.scored

    @cached_property
    def major(self) -> np.ndarray:
        if self.whole:
            return self.whole.major & self.scored
        change, count = np.where(self.changing, self.change, 0), len(self.model.species)
        species = major_species(self.model, change[:count], self.listed_major)
        # Each observable has a unit of its own, so none is small beside another.
        return np.append(species, self.changing[count:]) & self.scored

    def asked_of(
        self, predict: Callable[[np.ndarray, Conditions | None], np.ndarray]
    ) -> np.ndarray:
        """A prediction for every row, from one call per trajectory with increasing times."""
        predicted = np.empty_like(self.states)
        for index, conditions in enumerate(self.conditions):
            rows = np.broadcast_to(self.trajectory == index, self.times.shape)
            if rows.any():
                times, position = np.unique(self.times[rows], return_inverse=True)
                predicted[rows] = predict(times, conditions or None)[position]
        return predicted

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """Zero where nothing was measured."""
        return np.where(self.is_known, predicted - self.states, 0)

    def species_rmse(self, predicted: np.ndarray) -> np.ndarray:
        # hypot, because the square of a wild but finite prediction can overflow
        norms = np.hypot.reduce(self.errors(predicted), axis=0, initial=0)
        return norms / self.is_known.sum(axis=0).clip(min=1) ** 0.5

    def worst_nrmse(self, predicted: np.ndarray, among: np.ndarray) -> float:
        if not np.isfinite(predicted).all():
            return np.inf
        return float((self.species_rmse(predicted)[among] / self.peak[among]).max())

    def nrmse_major(self, predicted: np.ndarray) -> float:
        return self.worst_nrmse(predicted, self.major)


def _largest(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(values), axis=0, initial=0)
