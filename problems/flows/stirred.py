"""The pairwise mixing stirred reactor of Pope (1997), for any system."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from problems.box import Box
from problems.flows.cells import Cells, React
from problems.flows.conserved import Conserved
from problems.schema.step import Stirred

#: The share of the pairs that leave or part, in a step in which any do.
LEAST_EXCHANGE = 0.1


class BlowUpError(ArithmeticError):
    """A flow has reached a state that is not finite."""


@dataclass(frozen=True)
class Feed:
    """What several reactors are given. Each array has an entry per reactor."""

    #: The state of each inflow.
    inflows: np.ndarray
    #: That of all particles at the start: the mixed inflows, fully reacted.
    start: np.ndarray
    #: As in `Cells`.
    values: np.ndarray


@dataclass(frozen=True)
class StirredReactor:
    """Particles sit in pairs. In a step some leave or change partners, all mix, and all react."""

    table: Stirred
    conserved: Conserved
    #: The shortest and the longest step. Each step's is drawn on a logarithmic scale.
    dt: tuple[float, float]
    #: The length of a flow that gets well past its start.
    steps: int
    #: The conditions that differ between reactors, if any do, and the feed for rows of them.
    box: Box | None
    feed: Callable[[np.ndarray], Feed]

    def run(
        self,
        react: React,
        random: np.random.Generator,
        steps: int | None = None,
        reactors: int = 1,
        particles: int | None = None,
        to_the_edges: bool = False,
    ) -> Iterator[tuple[Cells, np.ndarray]]:
        """For each step: the cells of all reactors, and what `react` made of them.

        The events come from `random` alone, so two flows from equal generators can be compared
        particle by particle. With `to_the_edges`, reactors also stand at both ends of each varied
        condition. It may raise `BlowUpError`.
        """
        pairs = (particles or self.table.particles) // 2
        feed = self.feed(self._conditions(random, reactors, to_the_edges))
        states = np.repeat(feed.start[:, None], 2 * pairs, axis=1)
        values = np.repeat(feed.values, 2 * pairs, axis=0)
        low, high = self.dt
        for step in range(1, (steps or self.steps) + 1):
            dt = np.minimum(low * (high / low) ** random.random(reactors), high)
            for own, inflows, length in zip(states, feed.inflows, dt, strict=True):
                self._exchange(own, inflows, length, random)
            with np.errstate(all="ignore"):
                mixed = self._mixed(states.reshape(reactors, pairs, 2, -1), dt)
            cells = Cells(_finite(mixed, step), np.repeat(dt, 2 * pairs), values)
            after = _finite(np.array(react(cells.copy()), float), step)
            states = after.reshape(states.shape).copy()
            yield cells, after

    def _conditions(
        self, random: np.random.Generator, reactors: int, to_the_edges: bool
    ) -> np.ndarray:
        """A Latin hypercube, with a row per reactor."""
        if self.box is None:
            return np.empty((reactors, 0))
        strata = np.column_stack([random.permutation(reactors) for _ in self.box.names])
        unit = (strata + random.random(strata.shape)) / reactors
        if to_the_edges and reactors > 1:
            unit[strata == 0], unit[strata == reactors - 1] = 0.0, 1.0
        low, high = self.box.edges
        values = low + unit * (high - low)
        return np.exp(values, out=values, where=self.box.is_log).clip(self.box.low, self.box.high)

    def _exchange(
        self, states: np.ndarray, inflows: np.ndarray, dt: float, random: np.random.Generator
    ) -> None:
        """In place. The new particles and those of the pairs that part are paired at random."""
        times = np.array([[self.table.residence], [self.table.pairing]])
        # A pair that parted alone would only meet itself again, so short steps pool their events.
        chance = min(float((dt / times).sum()) / LEAST_EXCHANGE, 1.0)
        if chance < 1 and random.random() >= chance:
            return
        happens = random.random((2, len(states) // 2)) < -np.expm1(-dt / chance / times)
        leaves, parts = np.repeat(happens, 2, axis=1)
        shares = np.array([inflow.share for inflow in self.table.inflows] or [1.0])
        states[leaves] = inflows[random.choice(len(shares), leaves.sum(), p=shares / shares.sum())]
        single = np.flatnonzero(leaves | parts)
        states[single] = states[random.permutation(single)]

    def _mixed(self, pairs: np.ndarray, dt: np.ndarray) -> np.ndarray:
        """Each particle p moves toward its partner q, by dp/dt = (q - p) / mixing."""
        share = -np.expm1(-2 * dt / self.table.mixing)[:, None, None, None] / 2

        def moved(own: np.ndarray) -> np.ndarray:
            return (own + share * (own[:, :, ::-1] - own)).reshape(-1, own.shape[-1])

        return self.conserved.states_of(moved(self.conserved.mixable(pairs)), near=moved(pairs))


def _finite(states: np.ndarray, step: int) -> np.ndarray:
    if not np.isfinite(states).all():
        raise BlowUpError(f"the flow blew up in step {step}: a state is not finite")
    return states
