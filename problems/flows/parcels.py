"""Air parcels, for any system: each has its own conditions and local time, and takes in air."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from problems.errors import InputError
from problems.flows.cells import Cells, React
from problems.flows.flow import SMOKE_STEPS, Comparison, Extent, Flow, Steps, finite, rms
from problems.flows.forcing import Forcing
from problems.formulas.tabulated import ROUNDING
from problems.schema.step import MAX_FLOW_STEPS, ParcelsTable, Stream

FEWEST_PARCELS, SMOKE_PARCELS = 8, 10
#: So that its conditions cover their ranges, a flow for training has that many parcels, if they
#: make at most so many times the cells that are wanted.
TRAINING_PARCELS, MOST_EXCESS = 250, 3
#: What follows the time is worked out for so many cells at once.
CELLS_AHEAD = 100_000
#: The species whose errors have a score of their own.
WATCHED = ("O3", "NO2", "OH")
#: A parcel's peak of a species counts as no less than this share of the largest in any parcel.
LEAST_PEAK = 1e-2
SHOWN_SPECIES = 3


@dataclass(frozen=True)
class Parcels(Flow):
    """Each particle is a parcel, with conditions of its own. A reactor's share only their steps."""

    table: ParcelsTable
    forcing: Forcing = field(kw_only=True)
    #: In the problem's unit of time.
    day: float = field(kw_only=True)

    @property
    def steps(self) -> int:
        return round(self.table.duration / self._mean_dt)

    @property
    def particles(self) -> int:
        return self.table.count

    @property
    def streams(self) -> dict[str, Stream]:
        return {"start": Stream(), "background": self.table.background}

    def check(self) -> None:
        if not 10 <= self.steps <= MAX_FLOW_STEPS:
            raise InputError(
                f"duration is {self.steps:,} steps of dt; make it 10 to {MAX_FLOW_STEPS:,}."
            )
        last = self.model.t_start + self._spread + self.table.duration
        if last > self.forcing.end + ROUNDING * (last - self.model.t_start):
            raise InputError(
                f"they run until t = {last:g}, and the table of an input ends at "
                f"{self.forcing.end:g}. Add rows, or lower duration or spread."
            )

    def run(
        self,
        react: React,
        random: np.random.Generator,
        steps: int | None = None,
        reactors: int = 1,
        particles: int | None = None,
        to_the_edges: bool = False,
    ) -> Steps:
        particles = particles or self.particles
        conditions = self._conditions(random, reactors * particles, to_the_edges)
        states, background = self._air(conditions)
        course = self._course(random, conditions, reactors, steps or self.steps)
        for step, (dt, values) in enumerate(course, 1):
            with np.errstate(all="ignore"):
                diluted = self._diluted(states, background, dt)
            cells = Cells(finite(diluted, step), dt, values)
            states = finite(np.array(react(cells.copy()), float), step)
            yield cells, states.copy()

    def extent(self, part: str, count: int) -> Extent:
        if self.is_smoke:
            return Extent(min(SMOKE_STEPS, self.steps), 1, SMOKE_PARCELS)
        if part == "test":
            return Extent(self.steps, 1, self.particles)
        enough = -(-count // self.steps)
        covering = min(MOST_EXCESS * enough, TRAINING_PARCELS) if part == "train" else 0
        return Extent(self.steps, 1, max(enough, covering, FEWEST_PARCELS))

    def scores(self, comparison: Comparison) -> dict[str, Any]:
        true, found = (y[comparison.scored] for y in (comparison.true, comparison.found))
        peaks = np.abs(true).max(axis=0)[..., comparison.major]
        peaks = peaks.clip(min=LEAST_PEAK * peaks.max(axis=(0, 1)))
        errors = rms(found - true, axis=0)[..., comparison.major]
        scores = {"parcel_worst": (errors[peaks > 0] / peaks[peaks > 0]).max(initial=0)}
        for column in self._watched(true):
            error = rms(found[..., column] - true[..., column]) / rms(true[..., column])
            scores[f"{self.model.species[column].lower()}_error"] = error
        return scores

    def profiles(self, comparison: Comparison, fell_back: np.ndarray) -> dict[str, np.ndarray]:
        """The error of some species, step by step."""
        true, found = (y[comparison.scored] for y in (comparison.true, comparison.found))
        major = np.flatnonzero(comparison.major & true.any(axis=(0, 1, 2))).tolist()
        shown = list(dict.fromkeys([*self._watched(true), *major]))[:SHOWN_SPECIES]
        errors = rms((found - true)[..., shown], (1, 2)) / rms(true[..., shown], (0, 1, 2))
        return {
            "days": comparison.steps[comparison.scored] * self._mean_dt / self.day,
            "errors": errors.astype(np.float32),
            "species": np.array(self.model.species)[shown],
        }

    def arrays(self) -> dict[str, np.ndarray]:
        start, background = self._air(self.ends)
        return {"reactor_inflows": background[:, None], "reactor_start": start}

    @property
    def _spread(self) -> float:
        """Of the times at which parcels start."""
        if self.table.spread is not None:
            return self.table.spread
        spare = self.forcing.end - self.model.t_start - self.table.duration
        return max(min(self.day, self.table.duration, spare), 0.0)

    def _air(self, conditions: np.ndarray) -> list[np.ndarray]:
        """For each parcel: its state at the start, and that of its background."""
        return [self.states_of(stream, conditions) for stream in self.streams.values()]

    def _course(
        self, random: np.random.Generator, conditions: np.ndarray, reactors: int, steps: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `dt` and the `values` of each step's cells. These are of the middle of the step."""
        count = len(conditions)
        shares = (random.permutation(count) + random.random(count)) / count
        now = self.model.t_start + self._spread * shares
        system, parameters = self.model.system, self._parameters(conditions)
        constants = dict(zip(system.parameter_names, parameters.T, strict=True))
        differs = (parameters != system.parameter_values).any(axis=0)
        differing = list(compress(constants, differs))
        ahead = max(CELLS_AHEAD // count, 1)
        for done in range(0, steps, ahead):
            drawn = [self._drawn_dt(random, reactors) for _ in range(min(ahead, steps - done))]
            dt = np.repeat(drawn, count // reactors, axis=1)
            ends = now + dt.cumsum(axis=0)
            given = {name: np.tile(constants[name], len(dt)) for name in differing}
            # Steps of random length may add up to a little more than the duration.
            forced = self.forcing.at((ends - dt / 2).clip(max=self.forcing.end).ravel(), given)
            values, now = np.empty((*dt.shape, len(self.varied))), ends[-1]
            for place, name in enumerate(self.varied):
                values[..., place] = forced.get(name, constants[name]).reshape(-1, count)
            yield from zip(dt, values, strict=True)

    def _diluted(self, states: np.ndarray, background: np.ndarray, dt: np.ndarray) -> np.ndarray:
        """By dy/dt = (background - y) / dilution."""
        share = -np.expm1(-dt / (self.table.dilution or np.inf))[:, None]
        old, new = map(self.conserved.mixable, (states, background))
        near = states + share * (background - states)
        return self.conserved.states_of(old + share * (new - old), near)

    def _watched(self, true: np.ndarray) -> list[int]:
        """The columns of those that the air has any of."""
        columns = {name.upper(): column for column, name in enumerate(self.model.species)}
        return [columns[n] for n in WATCHED if n in columns and true[..., columns[n]].any()]
