"""A one-dimensional flame by operator splitting: its cells diffuse, and then they react.

All cells of a flame have the same mass and move with the gas, so there is no convection.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from problems.errors import InputError
from problems.flows.cells import Cells, React
from problems.flows.diffusion import Diffusion, require_transport_data
from problems.flows.flow import SMOKE_STEPS, TEST_REACTORS, Comparison, Extent, Flow, Steps, finite
from problems.kinetics.reactor import Reactor
from problems.schema.step import FlameTable, Stream

#: A flame runs for so many of its time scales, within these counts of steps.
TIME_SCALES, FEWEST_STEPS, MOST_STEPS = 3, 300, 3000
#: Where conditions vary.
TRAINING_FLAMES, SMOKE_FLAMES = 12, 2
#: Species whose peaks are scored, and a mass fraction that is no more than a solver's noise.
PEAKS, NOISE = ("CO", "OH", "NO"), 1e-10


@dataclass(frozen=True)
class Burners:
    """What several flames are given. Each array has an entry per flame."""

    #: The state of each stream.
    streams: np.ndarray
    #: All of the system's, and those that `Cells` hold.
    parameters: np.ndarray
    values: np.ndarray
    pressure: np.ndarray
    heat_loss: np.ndarray


@dataclass(frozen=True)
class Start:
    """Each array has an entry per flame."""

    profiles: np.ndarray
    #: Of a cell, per area.
    mass: np.ndarray
    #: In which a flame renews itself.
    time_scale: np.ndarray


PerFlame = TypeVar("PerFlame", Burners, Start)


def _first(arrays: PerFlame) -> PerFlame:
    return replace(arrays, **{name: array[:1] for name, array in vars(arrays).items()})


@dataclass(frozen=True)
class Flame(Flow):
    """Each of its reactors is a flame, with as many cells as the table says, whatever is asked."""

    table: FlameTable
    #: By the conditions, as a test runs the same flames with many chemistries.
    _lit: dict[bytes, tuple[Burners, Start]] = field(default_factory=dict, init=False, repr=False)

    @abstractmethod
    def _start(self, burners: Burners) -> Start: ...

    @cached_property
    def steps(self) -> int:
        if self.is_smoke:
            return SMOKE_STEPS
        wanted = TIME_SCALES * self._time_scale / self._mean_dt
        return round(min(max(wanted, FEWEST_STEPS), MOST_STEPS))

    @property
    def particles(self) -> int:
        return self.table.cells

    @property
    def streams(self) -> dict[str, Stream]:
        return {"fresh gas": Stream()}

    def check(self) -> None:
        if not (gas := self.conserved.gas):
            raise InputError("it needs a gas; add a [cantera] table, or use a stirred reactor.")
        if gas.gas.is_constant_volume:
            raise InputError("it burns at constant pressure; remove reactor from [cantera].")
        require_transport_data(gas)

    def run(
        self,
        react: React,
        random: np.random.Generator,
        steps: int | None = None,
        reactors: int = 1,
        particles: int | None = None,
        to_the_edges: bool = False,
    ) -> Steps:
        lit = self._light(self._conditions(random, reactors, to_the_edges))
        return self._burn(react, random, steps or self.steps, reactors, *lit)

    def raced(self, test: Extent, most_cells: int) -> Extent:
        """Errors take long to add up, so the first flame stands for all, over its usual length."""
        return Extent(min(test.steps, self.steps), 1, test.particles)

    def run_raced(self, react: React, random: np.random.Generator, test: Extent) -> Steps:
        burners, start = self._light(self._conditions(random, test.reactors, False))
        return self._burn(react, random, test.steps, test.reactors, _first(burners), _first(start))

    def extent(self, part: str, count: int) -> Extent:
        flames = (TRAINING_FLAMES if part == "train" else TEST_REACTORS) if self.box else 1
        flames = min(flames, SMOKE_FLAMES) if self.is_smoke or part == "pilot" else flames
        if self.is_smoke or part == "pilot":
            steps = SMOKE_STEPS
        elif part == "test":
            steps = self.steps
        else:
            steps = max(self._steps_to_see_all, -(-count // (flames * self.particles)))
        return Extent(steps, flames, self.particles)

    def scores(self, comparison: Comparison) -> dict[str, Any]:
        true, found = comparison.true, comparison.found
        scores = {"temperature_worst": np.abs(self.aligned(found, true) - true)[..., 0].max()}
        names = [name.upper() for name in self.model.species]
        for name in filter(names.__contains__, PEAKS):
            peaks = (states[..., names.index(name)].max(axis=2) for states in (true, found))
            wanted, reached = map(comparison.mean, peaks)
            if (is_there := wanted > NOISE).any():
                errors = reached[is_there] / wanted[is_there] - 1
                scores[f"{name.lower()}_peak_error"] = np.abs(errors).max()
        return scores

    def profiles(self, comparison: Comparison, fell_back: np.ndarray) -> dict[str, np.ndarray]:
        burners, start = self._tested(comparison)
        true, found = comparison.true[-1], self.aligned(comparison.found[-1], comparison.true[-1])
        widths = start.mass[:, None] / self._diffusion.density(true, burners.pressure)
        shown = [k for k, name in enumerate(self.model.species) if name.upper() in ("T", *PEAKS)]
        shown = [k for k in shown if true[..., k].max() > NOISE]
        by_cell = {
            "millimetres": 1e3 * (widths.cumsum(axis=1) - widths / 2),
            "true": true[..., shown],
            "found": found[..., shown],
            "fell_back": fell_back,
        }
        return {name: array[:, self._compared] for name, array in by_cell.items()} | {
            "titles": np.array(self._titles(comparison)),
            "species": np.array(self.model.species)[shown],
        }

    def arrays(self) -> dict[str, np.ndarray]:
        burners, start = self._light(self.ends)
        return {
            "reactor_inflows": burners.streams,
            "reactor_start": start.profiles,
            "reactor_cell_mass": start.mass,
        }

    @property
    def _gas(self) -> Reactor:
        assert self.conserved.gas is not None
        return self.conserved.gas

    @property
    def _time_scale(self) -> float:
        return float(self._light(self._middle)[1].time_scale[0])

    @property
    def _steps_to_see_all(self) -> int:
        return self.steps

    @property
    def _compared(self) -> slice:
        return slice(None)

    @cached_property
    def _diffusion(self) -> Diffusion:
        return Diffusion.of(self._gas)

    def _burn(
        self,
        react: React,
        random: np.random.Generator,
        steps: int,
        reactors: int,
        burners: Burners,
        start: Start,
    ) -> Steps:
        """Steps are drawn for all `reactors`, however many of them burn."""
        profiles = start.profiles
        for step in range(1, steps + 1):
            dt = self._drawn_dt(random, reactors)[: len(profiles)]
            cells, profiles = self._step(react, burners, profiles, start.mass, dt, step)
            yield cells, profiles.reshape(cells.states.shape).copy()

    def _step(
        self,
        react: React,
        burners: Burners,
        profiles: np.ndarray,
        mass: np.ndarray,
        dt: np.ndarray,
        step: int,
    ) -> tuple[Cells, np.ndarray]:
        """The cells that `react` was given, and the profiles that it made of them."""
        with np.errstate(all="ignore"):
            profiles = self._fed(profiles, burners)
            warmth = profiles[..., 0] - burners.streams[..., 0].min(axis=1, keepdims=True)
            cooling = -np.expm1(-burners.heat_loss * dt)[:, None] * warmth
            mixed = self._diffusion(profiles, burners.pressure, mass, dt, cooling)
        by_cell = (np.repeat(part, mixed.shape[1], axis=0) for part in (dt, burners.values))
        cells = Cells(finite(mixed, step).reshape(-1, mixed.shape[2]), *by_cell)
        return cells, finite(np.array(react(cells.copy()), float), step).reshape(mixed.shape)

    def _fed(self, profiles: np.ndarray, burners: Burners) -> np.ndarray:
        return profiles

    def _light(self, conditions: np.ndarray) -> tuple[Burners, Start]:
        if (key := bytes(len(conditions)) + conditions.tobytes()) not in self._lit:
            self._lit[key] = self._prepared(self._burners(conditions))
        return self._lit[key]

    def _prepared(self, burners: Burners) -> tuple[Burners, Start]:
        return burners, self._start(burners)

    def _tested(self, comparison: Comparison) -> tuple[Burners, Start]:
        return self._light(self._conditions(comparison.events(), comparison.true.shape[1], False))

    def _titles(self, comparison: Comparison) -> list[str]:
        rows = self._conditions(comparison.events(), comparison.true.shape[1], False)
        return [", ".join(map("{} = {:.3g}".format, self._names, row)) for row in rows]

    def _burners(self, conditions: np.ndarray) -> Burners:
        parameters = self._parameters(conditions)
        streams = np.stack([self.states_of(s, conditions) for s in self.streams.values()], axis=1)
        pressure = parameters[:, self._gas.held_index]
        loss = np.full(len(conditions), self.table.heat_loss)
        return Burners(streams, parameters, self._values(conditions), pressure, loss)

    @property
    def _middle(self) -> np.ndarray:
        if self.box:
            return self.box.at(np.full((1, len(self._names)), 0.5))
        columns = list(map(self._gas.parameter_names.index, self._names))
        return self._gas.parameter_values[None, columns]
