"""A flame between two streams that meet, and go on diffusing into each other."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from problems.flows.flame import TIME_SCALES, Burners, Flame, Start
from problems.schema.step import Stream

#: The layer starts as wide as heat spreads in so many seconds, which no usual flame finds too
#: steep to burn in, or in so many steps. It then runs for half of that.
AGE, AGE_IN_STEPS = 2e-3, 600
#: The row of cells reaches so many standard deviations of the mixing to either side.
REACH = 5
#: The second stream's shares of the mixtures among which the hottest is sought.
SHARES = expit(np.linspace(-4, 4, 41))


@dataclass(frozen=True)
class MixingLayer(Flame):
    @property
    def streams(self) -> dict[str, Stream]:
        assert self.table.against is not None
        return super().streams | {"against": self.table.against}

    def _start(self, burners: Burners) -> Start:
        age = max(AGE, AGE_IN_STEPS * self._mean_dt)
        diffusivity = self._diffusion.of_heat(burners.streams, burners.pressure).max(axis=1)
        mass = 2 * REACH * np.sqrt(2 * diffusivity * age) / self.particles
        profiles = np.array(list(map(self._sheet, burners.streams, burners.parameters)))
        return Start(profiles, mass, np.full(len(mass), age / 2 / TIME_SCALES))

    def _sheet(self, streams: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The mixture that burns hottest is in equilibrium, and mixes with either stream."""
        ends, shares = np.array([0.0, 1.0]), ndtr(np.linspace(-REACH, REACH, self.particles))
        mixtures = self._mixed(SHARES, ends, streams)
        burnt = np.array([self.conserved.equilibrium(state, parameters) for state in mixtures])
        hottest = burnt[:, 0].argmax()
        knots = np.insert(ends, 1, SHARES[hottest])
        return self._mixed(shares, knots, np.insert(streams, 1, burnt[hottest], axis=0))

    def _mixed(self, shares: np.ndarray, knots: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Linearly between the `states` that stand at the `knots`."""
        weights = np.column_stack([np.interp(shares, knots, unit) for unit in np.eye(len(knots))])
        return self.conserved.states_of(weights @ self.conserved.mixable(states), weights @ states)
