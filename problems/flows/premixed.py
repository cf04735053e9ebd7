"""A flame that runs freely into a mixture of fuel and oxidizer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from problems.errors import InputError
from problems.flows import fronts
from problems.flows.flame import TIME_SCALES, Burners, Flame, Start
from problems.flows.flow import Comparison
from problems.flows.solver import CellSolver
from problems.kinetics.gas.phases import open_gas
from problems.solvers.settings import SolverSettings

#: The row of cells is so many flame thicknesses long, with this share of it ahead of the front.
THICKNESSES, AHEAD = 12, 0.55
#: At either end, where a cell enters or leaves a step sooner or later, this share is not compared.
MARGIN = 0.05
#: In kg/m²: the thickness at which the search for a flame starts, and that of one which has
#: gone out. It would move at under 1 cm/s.
FIRST_THICKNESS, GONE_OUT = 2e-4, 5e-3
#: One whose temperature rises by fewer kelvin has gone out too.
LEAST_RISE = 200
#: The search has rounds of a time scale each, in so many steps, on a coarse grid.
ROUNDS, SMOKE_ROUNDS, ROUND_STEPS, COARSE_CELLS = 10, 2, 40, 64
#: A lean fuel that outruns heat first burns too hot. The search then goes on, until the burnt gas
#: is within so many kelvin of equilibrium.
MOST_ROUNDS, EXCESS = 50, 3
#: Its solver's tolerance, and the mass fraction below which that is absolute.
RTOL, FLOOR = 1e-2, 1e-3
#: With fewer steps in a time scale, their splitting may slow a flame by over 3%.
RESOLVING_STEPS = 60


@dataclass(frozen=True)
class PremixedFlame(Flame):
    """Its row of cells follows the front: as a fresh cell enters, a burnt one leaves."""

    @property
    def notes(self) -> dict[str, str]:
        if self.is_smoke or self._mean_dt <= (longest := self._time_scale / RESOLVING_STEPS):
            return {}
        return {
            "long steps": f"they slow the flame, with the solver too; {longest:.0e} s would not"
        }

    def aligned(self, found: np.ndarray, true: np.ndarray) -> np.ndarray:
        """At the front, as a flame that is a little too fast soon stands elsewhere."""
        lead = fronts.position(found) - fronts.position(true)
        moved, places = true.copy(), np.arange(self.particles)[self._compared] + lead[..., None]
        moved[..., self._compared, :] = fronts.resampled(found, places)
        return moved

    def scores(self, comparison: Comparison) -> dict[str, Any]:
        true = self._speeds(comparison, comparison.true_before, comparison.true)
        found = self._speeds(comparison, comparison.found_before, comparison.found)
        speeds = {"flame_speed": found.mean(), "flame_speed_error": np.abs(found / true - 1).max()}
        return super().scores(comparison) | speeds

    @property
    def _steps_to_see_all(self) -> int:
        """It is steady, so each time scale repeats the first."""
        return self.steps // TIME_SCALES

    @property
    def _compared(self) -> slice:
        margin = round(MARGIN * self.particles)
        return slice(margin, -margin)

    def _speeds(self, comparison: Comparison, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Of the fresh gas whose heat of reaction each flame releases."""
        burners, start = self._tested(comparison)
        fresh = burners.streams

        def heat_of(change: np.ndarray) -> np.ndarray:
            change[..., 0] = fresh[:, 0, 0]
            return comparison.mean(self._gas.energy(change))

        power = start.mass * heat_of((after - before).sum(axis=2) / comparison.dt[..., None])
        density = self._diffusion.density(fresh, burners.pressure)[:, 0]
        return power / (density * heat_of(comparison.true[:, :, -1] - fresh[:, 0]))

    def _fed(self, profiles: np.ndarray, burners: Burners) -> np.ndarray:
        count = profiles.shape[1]
        entering = np.floor(np.nan_to_num(AHEAD * count - fronts.position(profiles))).clip(min=0)
        if not entering.any():
            return profiles
        rows = (np.arange(1, count + 1) - entering[:, None].astype(int)).clip(min=0)
        return np.hstack([burners.streams, profiles])[np.arange(len(rows))[:, None], rows]

    def _start(self, burners: Burners) -> Start:
        """From burnt gas beside fresh gas, with long steps that follow the flame's thickness."""
        fresh, count = burners.streams, len(burners.streams)
        burnt = np.array(list(map(self.conserved.equilibrium, fresh[:, 0], burners.parameters)))
        burnt[:, 1:] *= ~self._binds_nitrogen
        progress = expit(4 * THICKNESSES * (np.linspace(0, 1, COARSE_CELLS) - AHEAD))[:, None]
        mass = np.full(count, THICKNESSES * FIRST_THICKNESS / COARSE_CELLS)
        start = self._fitted(fresh + progress * (burnt[:, None] - fresh), mass, burners)
        for done in range(1, 1 + (SMOKE_ROUNDS if self.is_smoke else MOST_ROUNDS)):
            start = self._fitted(self._round(start, burners), start.mass, burners)
            if done >= ROUNDS and (start.profiles[:, -1, 0] < burnt[:, 0] + EXCESS).all():
                break
        return self._fitted(start.profiles, start.mass, burners, self.particles)

    def _prepared(self, burners: Burners) -> tuple[Burners, Start]:
        start = self._start(burners)
        is_out = np.isclose(start.mass * self.particles, THICKNESSES * GONE_OUT)
        for state in burners.streams[is_out, 0]:
            present = ", ".join(
                f"{n} = {y:.3g}" for n, y in zip(self.model.species, state, strict=True) if y
            )
            raise InputError(
                f"flame: no steady flame runs into the gas with {present}; it is too lean or "
                "rich, loses too much heat, or ignites by itself. Change that."
            )
        return burners, start

    @property
    def _binds_nitrogen(self) -> np.ndarray:
        """For each species. Gas leaves the row long before NO has reached its equilibrium."""
        atoms = (species.composition for species in open_gas(self._gas.gas).species())
        return np.array(["N" in elements and len(elements) > 1 for elements in atoms])

    def _round(self, start: Start, burners: Burners) -> np.ndarray:
        atol = np.full(len(self.model.species), RTOL * FLOOR)
        solver = CellSolver(self.model, self.varied, SolverSettings(RTOL, atol))
        profiles, dt = start.profiles, start.time_scale / ROUND_STEPS
        for step in range(1, ROUND_STEPS + 1):
            _, profiles = self._step(solver, burners, profiles, start.mass, dt, step)
        return profiles

    def _fitted(
        self, profiles: np.ndarray, mass: np.ndarray, burners: Burners, cells: int = COARSE_CELLS
    ) -> Start:
        """On cells of the mass that suits the front as it is now."""
        temperature = profiles[..., 0]
        rise, slope = np.ptp(temperature, axis=1), np.abs(np.diff(temperature)).max(axis=1)
        thickness = np.where(rise > LEAST_RISE, mass * rise / slope.clip(min=1), GONE_OUT)
        thickness = thickness.clip(max=GONE_OUT)
        suited = THICKNESSES * thickness / cells
        offsets = (np.arange(cells) + 0.5 - AHEAD * cells) * (suited / mass)[:, None]
        moved = fronts.resampled(profiles, fronts.position(profiles)[:, None] - 0.5 + offsets)
        moved = moved.clip(min=0)
        moved[..., 1:] /= moved[..., 1:].sum(axis=-1, keepdims=True)
        diffusivity = self._diffusion.of_heat(burners.streams, burners.pressure)[:, 0]
        return Start(moved, suited, thickness**2 / (2 * diffusivity))
