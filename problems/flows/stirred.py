"""The pairwise mixing stirred reactor of Pope (1997), for any system."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from problems.errors import InputError
from problems.flows.cells import Cells, React
from problems.flows.flow import (
    SMOKE_STEPS,
    TEST_REACTORS,
    Comparison,
    Extent,
    Flow,
    Steps,
    finite,
    rms,
)
from problems.schema.step import Inflow, Stirred, Stream
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import SolverSettings
from problems.solvers.work import SolverError

#: The share of the pairs that leave or part, in a step in which any do.
LEAST_EXCHANGE = 0.1
#: A flow lasts so many residence times, within these counts of steps.
RESIDENCE_TIMES, FEWEST_STEPS, MOST_STEPS = 3, 300, 3000
#: The fewest in a flow for training, where conditions vary.
TRAINING_REACTORS = 16
#: A reactor with fewer particles may go out by chance.
FEWEST_PARTICLES = 24
PILOT_STEPS, SMOKE_PARTICLES = 60, 10
#: Where no equilibrium is known, a flow starts from its inflow after so many residence times.
LONG_AFTER = 100
START_RTOL, START_FLOOR = 1e-8, 1e-8


@dataclass(frozen=True)
class StirredReactor(Flow):
    """Particles sit in pairs. In a step some leave or change partners, all mix, and all react."""

    table: Stirred

    @property
    def steps(self) -> int:
        wanted = RESIDENCE_TIMES * self.table.residence / self._mean_dt
        return round(min(max(wanted, FEWEST_STEPS), MOST_STEPS))

    @property
    def particles(self) -> int:
        return self.table.particles

    @property
    def streams(self) -> dict[str, Stream]:
        return {f"inflow {place}": inflow for place, inflow in enumerate(self._inflows, 1)}

    def run(
        self,
        react: React,
        random: np.random.Generator,
        steps: int | None = None,
        reactors: int = 1,
        particles: int | None = None,
        to_the_edges: bool = False,
    ) -> Steps:
        pairs = (particles or self.particles) // 2
        conditions = self._conditions(random, reactors, to_the_edges)
        inflows, start = self._feed(conditions)
        states = np.repeat(start[:, None], 2 * pairs, axis=1)
        values = np.repeat(self._values(conditions), 2 * pairs, axis=0)
        for step in range(1, (steps or self.steps) + 1):
            dt = self._drawn_dt(random, reactors)
            for reactor in range(reactors):
                self._exchange(states[reactor], inflows[reactor], dt[reactor], random)
            with np.errstate(all="ignore"):
                mixed = self._mixed(states.reshape(reactors, pairs, 2, -1), dt)
            cells = Cells(finite(mixed, step), np.repeat(dt, 2 * pairs), values)
            after = finite(np.array(react(cells.copy()), float), step)
            states = after.reshape(states.shape).copy()
            yield cells, after

    def extent(self, part: str, count: int) -> Extent:
        fewest = (TRAINING_REACTORS if part == "train" else TEST_REACTORS) if self.box else 1
        if self.is_smoke:
            return Extent(SMOKE_STEPS, fewest, SMOKE_PARTICLES)
        if part == "pilot":
            return Extent(PILOT_STEPS, fewest, FEWEST_PARTICLES)
        if part == "test":
            return Extent(self.steps, fewest, self.particles)
        reactors = max(-(-count // (self.particles * self.steps)), fewest)
        enough = 2 * -(-count // (2 * reactors * self.steps))
        return Extent(self.steps, reactors, min(self.particles, max(enough, FEWEST_PARTICLES)))

    def scores(self, comparison: Comparison) -> dict[str, Any]:
        """Drifts are against the same flow with no chemistry, where what is conserved is exact."""
        scores, states, laws = {}, comparison.found, self.conserved.laws.T
        if self.model.temperature:
            column = self.model.species.index(self.model.temperature)
            errors = (states[..., column] - comparison.true[..., column])[comparison.scored]
            scores["mean_temperature_rmse"] = rms(errors.mean(axis=2))
        inert = comparison.rerun(lambda cells: cells.states)
        totals = (np.abs(inert) @ np.abs(laws)).max(axis=(0, 1, 2))
        drifts = np.abs((states - inert) @ laws).max(axis=(0, 1, 2))
        if totals.any():
            scores["element_drift"] = (drifts[totals > 0] / totals[totals > 0]).max()
        if gas := self.conserved.gas:
            proper = gas.temperature(gas.energy(inert), states)
            scores["enthalpy_drift"] = np.abs(states[..., 0] - proper).max()
        return scores

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(("reactor_inflows", "reactor_start"), self._feed(self.ends), strict=True))

    @property
    def _inflows(self) -> list[Inflow]:
        return self.table.inflows or [Inflow()]

    def _feed(self, conditions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each reactor: the state of each inflow, and their mixture when fully reacted."""
        inflows = np.stack([self.states_of(inflow, conditions) for inflow in self._inflows], axis=1)
        shares = [inflow.share for inflow in self._inflows]
        means = (np.average(y, 1, shares) for y in (self.conserved.mixable(inflows), inflows))
        mixed = self.conserved.states_of(*means)
        return inflows, np.array(list(map(self._reacted, mixed, self._parameters(conditions))))

    def _reacted(self, state: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        if self.conserved.gas:
            return self.conserved.equilibrium(state, parameters)
        end = np.array([self.model.t_start + LONG_AFTER * self.table.residence])
        atol = np.full(len(state), START_RTOL * START_FLOOR * (np.abs(state).max() or 1))
        solve = TrajectorySolver(self.model, end, SolverSettings(START_RTOL, atol))
        try:
            return solve(state[None], parameters[None])[0, 0]
        except SolverError as error:
            raise InputError(f"stirred: the mixed inflows have no solution: {error}.") from None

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
        shares = np.array([inflow.share for inflow in self._inflows])
        states[leaves] = inflows[random.choice(len(shares), leaves.sum(), p=shares / shares.sum())]
        single = np.flatnonzero(leaves | parts)
        states[single] = states[random.permutation(single)]

    def _mixed(self, pairs: np.ndarray, dt: np.ndarray) -> np.ndarray:
        """Each particle p moves toward its partner q, by dp/dt = (q - p) / mixing."""
        share = -np.expm1(-2 * dt / self.table.mixing)[:, None, None, None] / 2

        def moved(y: np.ndarray) -> np.ndarray:
            return (y + share * (y[:, :, ::-1] - y)).reshape(-1, y.shape[-1])

        return self.conserved.states_of(moved(self.conserved.mixable(pairs)), near=moved(pairs))
