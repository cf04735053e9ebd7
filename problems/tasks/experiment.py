"""One run in the laboratory: how it was set up, and what was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from problems.kinetics.start_rules import StartRules
from problems.schema.values import Conditions

Series = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Experiment:
    #: Those that are known numbers.
    conditions: Conditions
    #: In order. A time that was measured more than once is repeated. Infinity is the steady state.
    times: np.ndarray
    #: One row per time and one column per species, with NaN where nothing was observed.
    observations: np.ndarray

    #: By time: the readings of observables; the standard deviations of single readings; and the
    #: parameters that are set for a row, to a number or another one's name. NaN stands for none.
    signals: Series = field(default_factory=dict)
    sigmas: Series = field(default_factory=dict)
    row_parameters: Series = field(default_factory=dict)

    #: The conditions that follow from an unknown, and then the start rules that give them.
    linked: tuple[str, ...] = ()
    rules: StartRules | None = None
    #: It starts from the steady state of this one, but for the species that it sets.
    before: "Experiment | None" = None
    name: str = ""

    def part(self, rows: np.ndarray | slice) -> Self:
        def picked(series: Series) -> Series:
            return {name: column[rows] for name, column in series.items()}

        return replace(
            self,
            times=self.times[rows],
            observations=self.observations[rows],
            signals=picked(self.signals),
            sigmas=picked(self.sigmas),
            row_parameters=picked(self.row_parameters),
        )
