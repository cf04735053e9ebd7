"""The step track's cells and flows, solved and cached. No task can reach the test flow's events."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from problems.cache import cached
from problems.data.label_check import SMOKE_SUSPECTS, SUSPECTS, wrong_cell
from problems.data.off_design import off_design
from problems.data.own_cells import split_cells
from problems.errors import InputError, located
from problems.flows.cells import Cells, React
from problems.flows.flow import SMOKE_STEPS, BlowUpError, Extent, Flow, Steps
from problems.flows.solver import CellSolver
from problems.kinetics.system import Model
from problems.kinetics.time_scales import fastest_rates
from problems.problem import MOST_NUMBERS, Problem
from problems.solvers.settings import SolverSettings
from problems.tasks import Labelled, StepTask
from problems.tasks.step import cell_sizes, largest_amount

#: Seeds of 128 bits, which no method draws by chance.
STREAMS = {
    "pilot": 0x5B1F0C7A9E3D48F2A6C41D87E02B93F5,
    "train": 0xC83E71D94A0F2B56E19D7C305F8A64B1,
    "validation": 0x2D97A4E60B5C83F1794E0AD26C3B18F7,
    "test": 0x9F4C28B7D1E6503A8B72F9C4E5D0163A,
    "off design": 0x4AC1D6E93F8B07255D9E21C7B8A3F640,
    "tuning": 0x71E8B3056CD94A2F8E47A1B9D3206F5C,
}
#: What scores are taken against is solved more tightly than what a method must pay for.
SCORED_RTOL, TRAINING_RTOL = 1e-5, 1e-4
#: As a share of dt. A whole step often passes its test with a small bias, which a flow adds up.
#: From this one a quiet cell needs just one more step.
FIRST_STEP = 0.15
#: Tolerances are absolute below a species' peak. For the pilot, which finds the peaks, they are
#: below this share of the largest amount.
PILOT_FLOOR = 1e-6
#: What fails its check is solved again with the next of these: shares of the relative tolerance,
#: of the size below which it is absolute, and of dt for the first step.
EFFORTS = (1, 1, FIRST_STEP), (0.1, 1e-4, 1e-2), (1e-2, 1e-12, 1e-3), (1e-6, 1e-100, 1e-4)
#: So many numbers of a flow, whose kinds of cells recur, are screened, and all of a file.
MOST_SCREENED = 30_000
VALIDATION_SHARE = 0.1
MOST_TEST_CELLS = 10_000
#: Of the test flow, at most about so many states are kept, from evenly spaced steps.
MOST_KEPT = 120_000
#: And all of its first steps, with so many cells: the slowest solver is judged on those.
OPENING_CELLS = 40_000
STIFFNESS_SAMPLES = 50
#: Of a file's cells for the pilot, and of any for a smoke run.
PILOT_CELLS, SMOKE_CELLS = 1440, 200
MOST_FLOW_CELLS = 20_000_000

Make = Callable[[CellSolver], Labelled]


@dataclass(frozen=True)
class UnseenFlow:
    """One course of random events, with any chemistry."""

    reactor: Flow
    steps: int
    reactors: int
    particles: int
    stream: str = "test"

    def run(self, react: React, steps: int | None = None) -> Steps:
        """Fewer `steps` give the beginning of the same flow."""
        steps = steps or self.steps
        return self.reactor.run(react, self.events(), steps, self.reactors, self.particles)

    def run_raced(self, react: React, steps: int) -> Steps:
        """Its first `raced_size` cells."""
        test = Extent(steps, self.reactors, self.particles)
        return self.reactor.run_raced(react, self.events(), test)

    def events(self) -> np.random.Generator:
        return np.random.default_rng(STREAMS[self.stream])

    def by_reactor(self, states: np.ndarray) -> np.ndarray:
        """From the shape (..., size, species) to (..., reactors, particles, species)."""
        return states.reshape(*states.shape[:-2], -1, self.particles, states.shape[-1])

    def aligned(self, found: np.ndarray, true: np.ndarray) -> np.ndarray:
        return self.reactor.aligned(*map(self.by_reactor, (found, true))).reshape(true.shape)

    @property
    def size(self) -> int:
        return self.reactors * self.particles

    @property
    def raced(self) -> int:
        """So many steps decide which tolerance matches a method's error."""
        return self._raced.steps

    @property
    def raced_size(self) -> int:
        return self._raced.reactors * self._raced.particles

    @property
    def _raced(self) -> Extent:
        return self.reactor.raced(Extent(self.steps, self.reactors, self.particles), MOST_KEPT)

    def weights(self, steps: int) -> np.ndarray:
        """For those `kept` among so many steps: the share of them that each stands for."""
        gaps = np.diff(self.kept[self.kept < steps], prepend=-1)
        return gaps / gaps.sum()

    @cached_property
    def kept(self) -> np.ndarray:
        """The steps whose states are kept, counted from 0."""
        opening = min(max(OPENING_CELLS // self.size, SMOKE_STEPS), self.raced)
        return np.union1d(np.arange(opening), self._scored_steps)

    @cached_property
    def scored(self) -> np.ndarray:
        """Places in `kept`, of evenly spaced steps up to the last."""
        return np.searchsorted(self.kept, self._scored_steps)

    @property
    def _scored_steps(self) -> np.ndarray:
        stride = min(-(-self.steps * self.size // MOST_KEPT), self.steps // 4)
        return np.arange(self.steps)[::-stride][::-1]


class FlowSets:
    def __init__(self, problem: Problem, is_smoke: bool = False) -> None:
        self.problem, self.is_smoke, self.setup = problem, is_smoke, problem.flow_setup(is_smoke)
        self.model, self.table, self.reactor = self.setup.model, self.setup.table, self.setup.flow
        # The length of the test flow changes neither its beginning nor the training.
        untimed = {"step": self.table.model_copy(update={"steps": None})}
        self.key = f"{problem.definition.model_copy(update=untimed).hash_on('step')} {is_smoke}"
        if 2 * self.table.train * len(self.model.species) > MOST_NUMBERS:
            raise InputError(
                f"{problem.source}: step: its cells would hold over {MOST_NUMBERS:,} numbers; "
                "lower train."
            )

    def task(self) -> StepTask:
        return self._task(self._examples("train"), self._examples("validation"))

    def stored_task(self) -> StepTask:
        """It needs no flow to be run, and does without the user's file."""
        model, count = self.model, 2
        names, usual = model.system.parameter_names, model.system.parameter_values
        values = np.tile(usual[list(map(names.index, self.setup.varied))], (count, 1))
        cells = Cells(np.tile(model.initial, (count, 1)), np.array(self.table.dt), values)
        return self._task(*[Labelled(cells, cells.states)] * 2)

    @cached_property
    def test_flow(self) -> UnseenFlow | None:
        if not self.reactor:
            return None
        steps, reactors, particles = self.reactor.extent("test", 0)
        steps = steps if self.is_smoke else self.table.steps or steps
        if steps * particles > MOST_FLOW_CELLS:
            raise InputError(
                f"{self.problem.source}: step: steps times particles or cells may be "
                f"{MOST_FLOW_CELLS:,}; lower either."
            )
        return UnseenFlow(self.reactor, steps, reactors, particles)

    @cached_property
    def off_design_flow(self) -> UnseenFlow | None:
        flow = off_design(self.reactor) if self.reactor else None
        return UnseenFlow(flow, *flow.extent("test", 0), "off design") if flow else None

    def true_flow(self, flow: UnseenFlow | None = None) -> Labelled:
        """The cells of its kept steps, one step after another. By default it is the test flow."""
        flow = flow or self.test_flow
        assert flow is not None
        name = f"{flow.stream} flow of {flow.steps} steps"
        return self._cached(
            name,
            lambda solver: _collected(flow.run(solver), flow.kept),
            SCORED_RTOL,
            self._flow_sizes,
        )

    def test_cells(self) -> Labelled:
        if self.table.states:
            return self._file_examples("test", SCORED_RTOL)
        return _sample(self.true_flow(), MOST_TEST_CELLS)

    @cached_property
    def pilot(self) -> Labelled:
        """A few cells like those for training, which show how large each species gets."""
        if self.table.states:
            return self._file_examples("pilot", TRAINING_RTOL, PILOT_FLOOR * self._rough_sizes)
        return self._pilot_flow

    def stiffness(self, cells: Labelled) -> float:
        """The longest step in units of the fastest time scale among some of these."""
        states = _sample(cells, STIFFNESS_SAMPLES).after
        rates = fastest_rates(self.model.system, np.zeros(len(states)), states)
        return float(rates.max() * self.table.dt[1])

    def _task(self, train: Labelled, validation: Labelled) -> StepTask:
        return StepTask(
            **vars(self.model),
            dt=self.table.dt,
            varied=self.setup.varied,
            forcing=self.setup.forcing,
            rate_parameters=self.setup.rate_parameters,
            listed_major=tuple(self.problem.definition.major),
            train=train,
            validation=validation,
            # A copy, as a flow may remember the conditions and the starts of the test.
            reactor=replace(self.reactor) if self.reactor else None,
        )

    def _examples(self, part: str) -> Labelled:
        if self.table.states:
            return self._file_examples(part, TRAINING_RTOL)
        count = self._counts[part]
        return self._cached(
            part,
            lambda solver: _sample(self._flow(part, solver, count), count),
            TRAINING_RTOL,
            self._flow_sizes,
        )

    @property
    def _counts(self) -> dict[str, int]:
        """The most cells of each part."""
        train = SMOKE_CELLS if self.is_smoke else self.table.train
        test = train if self.is_smoke else MOST_TEST_CELLS
        return {"train": train, "validation": round(VALIDATION_SHARE * train), "test": test}

    def _file_examples(self, part: str, rtol: float, sizes: np.ndarray | None = None) -> Labelled:
        sizes = cell_sizes(self.model, self.pilot.peak) if sizes is None else sizes
        return self._cached(
            f"{part} of the file",
            lambda solver: _solved(self._file_cells[part], solver),
            rtol,
            sizes,
            True,
        )

    @cached_property
    def _file_cells(self) -> dict[str, Cells]:
        counts, seed = self._counts, STREAMS["test"]
        most = counts["train"] + counts["validation"], counts["test"]
        given, held = split_cells(self.problem, seed, *most)
        cut = max(len(given) * counts["validation"] // most[0], 1)
        pilot = given[:PILOT_CELLS]
        return {"train": given[cut:], "validation": given[:cut], "test": held, "pilot": pilot}

    def _flow(self, stream: str, solver: CellSolver, count: int) -> Labelled:
        """At least so many cells, from reactors that run side by side."""
        assert self.reactor is not None
        steps, reactors, particles = self.reactor.extent(stream, count)
        random = np.random.default_rng(STREAMS[stream])
        flow = self.reactor.run(solver, random, steps, reactors, particles, stream != "validation")
        stride = max(reactors * particles * steps // max(count, MOST_KEPT), 1)
        return _collected(flow, np.arange(0, steps, stride))

    @cached_property
    def _pilot_flow(self) -> Labelled:
        sizes = PILOT_FLOOR * self._rough_sizes
        return self._cached(
            "pilot", lambda solver: self._flow("pilot", solver, 1), TRAINING_RTOL, sizes
        )

    @property
    def _flow_sizes(self) -> np.ndarray:
        return cell_sizes(self.model, self._pilot_flow.peak)

    @property
    def _rough_sizes(self) -> np.ndarray:
        """The largest amount, for all species."""
        model = self.model
        return np.full(len(model.species), largest_amount(model, self.setup.inflow_peak))

    def _confirmed(self, make: Make, rtol: float, sizes: np.ndarray, is_file: bool) -> Labelled:
        """With the least effort at which an independent solver agrees. The check is not timed."""
        model, suspects = self.model, SMOKE_SUSPECTS if self.is_smoke else SUSPECTS
        efforts = (
            SolverSettings(share * rtol, share * rtol * floor * sizes, first_step=first)
            for share, floor, first in EFFORTS
        )
        solvers = [CellSolver(model, self.setup.varied, settings) for settings in efforts]
        # Each is screened by the one before it, and the first by the second. A file may hold a
        # few cells unlike all others, as unburnt ones are, so it starts with more care.
        for solver, other in [*zip(solvers, [solvers[1], *solvers], strict=False)][is_file:]:
            _ = solver.code  # made off the clock, as the yardstick's is
            before = time.process_time()
            try:
                found = make(solver)
            except BlowUpError as error:
                raise InputError(f"even with the solver, {error}. Try a shorter dt.") from None
            found = replace(found, seconds=time.process_time() - before)
            screened = len(found.cells) if is_file else MOST_SCREENED // len(sizes)
            if (state := wrong_cell(found, other, screened, suspects, rtol, sizes)) is None:
                return found
            cell = _named(model, state)
        raise InputError(
            f"no second solver confirms the step from {cell}; it may be chaotic. Try a shorter dt."
        )

    def _cached(
        self, what: str, make: Make, rtol: float, sizes: np.ndarray, is_file: bool = False
    ) -> Labelled:
        def as_table() -> np.ndarray:
            found = self._confirmed(make, rtol, sizes, is_file)
            share = np.full(len(found.cells), found.seconds / len(found.cells))
            cells = found.cells
            return np.column_stack([share, cells.dt, cells.values, cells.states, found.after])

        with located(f"{self.problem.source}: step"):
            table = cached(f"{self.key} {what}", np.empty(0), as_table)
        ends = np.cumsum([1, 1, len(self.setup.varied), len(self.model.species)])
        share, dt, values, states, after = map(np.ascontiguousarray, np.hsplit(table, ends))
        return Labelled(Cells(states, dt[:, 0], values), after, float(share.sum()))


def _collected(flow: Steps, kept: np.ndarray) -> Labelled:
    wanted = set(kept.tolist())
    cells, after = zip(*(pair for step, pair in enumerate(flow) if step in wanted), strict=True)
    return Labelled(Cells.joined(cells), np.concatenate(after))


def _solved(cells: Cells, solver: CellSolver) -> Labelled:
    after = solver(cells)
    for state in cells.states[~np.isfinite(after).all(axis=1)]:
        raise InputError(
            f"states: no solver gets through {_named(solver.model, state)}; remove it."
        )
    return Labelled(cells, after)


def _named(model: Model, state: np.ndarray) -> str:
    values = ", ".join(f"{name} = {y:.6g}" for name, y in zip(model.species, state, strict=True))
    return f"the cell with {values:.200}"


def _sample(found: Labelled, count: int) -> Labelled:
    """In their order."""
    rows = np.sort(np.random.default_rng(0).permutation(len(found.cells))[:count])
    return Labelled(found.cells[rows], found.after[rows])
