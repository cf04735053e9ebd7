"""A problem: a model, the times at which it is scored, and what the learn track withholds."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from problems.answer import Answer
from problems.errors import InputError, located, require_known, unknown_name
from problems.flows.setup import FlowSetup
from problems.kinetics.assembly import assemble
from problems.kinetics.parameters import Parameters
from problems.kinetics.system import Model
from problems.kinetics.time_scales import fastest_rates
from problems.kinetics.withholding import Withheld
from problems.qssa.choice import choose_qss
from problems.readers.load import SBML_SUFFIXES, read_definition
from problems.schema.definition import END, TRACKS, Definition, TrackName
from problems.schema.emulate import Emulate
from problems.schema.learn import Learn
from problems.schema.values import Conditions
from problems.solvers.reference import reference_solution
from problems.solvers.signs import with_true_signs

CATALOG = Path(__file__).parent / "catalog"
STIFFNESS_SAMPLES = 50
#: In all example trajectories together.
MOST_NUMBERS = 100_000_000
#: Of the emulated range, at which species below zero are sought.
MOST_CORNERS = 32


def catalog_names() -> list[str]:
    return sorted(path.stem for path in CATALOG.glob("*.toml"))


def in_catalog(source: str | Path) -> Path | None:
    name = str(source).lower()
    return CATALOG / f"{name}.toml" if name in catalog_names() else None


def load_problem(
    source: str | Path, changes: Conditions | None = None, default_end: float | None = None
) -> "Problem":
    """From a catalog name or a file. `default_end` is for a file that has no time span."""
    path, changes = in_catalog(source) or Path(source), changes or {}
    if not path.is_file():
        if path.suffix == ".yaml":
            raise InputError(
                f"there is no file '{source}'; check the path. A mechanism that ships with Cantera "
                f'needs a problem file with mechanism = "{source}" under [cantera].'
            )
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"there is no problem file '{source}'; check the path.")
        raise unknown_name("problem", str(source), catalog_names())
    t_end = changes.get(END, default_end if path.suffix.lower() in SBML_SUFFIXES else None)
    with located(source):
        return Problem(read_definition(path, t_end).changed(changes), str(source))


@cache
def _say_signed(problem: str, species: tuple[str, ...]) -> None:
    logging.getLogger("stiffbench").warning(
        "%s: the equations take %s below zero, so that is treated as signed. If it is meant, add "
        "it to `signed`; if not, make the rates that use it up vanish with it.",
        problem,
        ", ".join(species),
    )


class Problem:
    #: Whether its references are solved the quickest way that two solvers confirm.
    is_smoke = False

    def __init__(self, definition: Definition, source: str = "") -> None:
        self.definition = definition
        self.name = definition.name
        #: What messages call it.
        self.source = source or definition.name
        #: The model as the file states it, for which nothing is solved.
        self.declared = assemble(definition)
        self.grid = self.spread(definition.points)
        self.tracks = self._tracks()
        if definition.learn:
            with located("learn"):
                self.withheld = Withheld(definition, definition.learn)
        if definition.emulate:
            with located("emulate"):
                self._check_emulate(definition.emulate)
        if definition.step:
            with located("step"):
                self._declared_flow = FlowSetup.of(self.declared, definition)
                self._declared_flow.check()

    def __getstate__(self) -> dict[str, Any]:
        """The model is settled before it goes to the workers, or each would tell the user."""
        with suppress(InputError):  # the worker meets it again, and can report it
            return self.__dict__ | {"model": self.model}
        return self.__dict__

    @cached_property
    def model(self) -> Model:
        """A species that the equations take below zero is signed, declared so or not."""
        cases: list[Conditions] = [{}]
        if (learn := self.definition.learn) and not learn.is_measured:
            cases += [*self.true_conditions, learn.unseen]
        if self.definition.step and (flow := self._declared_flow.flow):
            cases += [stream.conditions for stream in flow.streams.values() if stream.conditions]
        if table := self.definition.emulate:
            corners = list(islice(product(*(r.range for r in table.vary.values())), MOST_CORNERS))
            corners.append(tuple(r.range[1] for r in table.vary.values()))
            cases += [dict(zip(table.vary, corner, strict=True)) for corner in corners]
        return self._with_true_signs(self.declared, self.definition.t_end, cases)

    def flow_setup(self, is_smoke: bool = False) -> FlowSetup:
        """A new one, as its flow may remember what it has run."""
        if self.definition.step is None:
            raise InputError(f"{self.name} has no [step] table.")
        model = self._declared_flow.model
        if found := self.model.signed[len(model.signed) :]:
            model = model.with_signed(found)
        return replace(self._declared_flow, model=model, is_smoke=is_smoke)

    def changed(self, values: Conditions) -> "Problem":
        if not values:
            return self
        return type(self)(self.definition.changed(values), self.source)

    @cached_property
    def for_smoke(self) -> "Problem":
        return self if self.is_smoke else SmokeProblem(self.definition, self.source)

    @property
    def emulate(self) -> Emulate:
        if self.definition.emulate is None:
            raise InputError(f"{self.name} has no [emulate] table.")
        return self.definition.emulate

    @property
    def learn(self) -> Learn:
        if self.definition.learn is None:
            raise InputError(f"{self.name} has no [learn] table.")
        return self.definition.learn

    @cached_property
    def withheld_model(self) -> Model:
        """Signed where its own equations, at the guesses, go below zero."""
        withheld, key = self.withheld, f"{self.definition.hash_on('learn')} withheld"
        cases = [withheld.parameters.in_numbers(entry.conditions) for entry in self.learn.entries]
        with located(self.source):
            return with_true_signs(withheld.model, self.definition.t_end, key, cases)

    @cached_property
    def true_conditions(self) -> list[dict[str, float]]:
        """Of each sampled experiment."""
        parameters = Parameters(self.definition)
        return [parameters.in_numbers(entry.conditions) for entry in self.learn.entries]

    @cached_property
    def survey_times(self) -> np.ndarray:
        """Close enough together, and to the start, to see transients that the grid skips."""
        start, span = self.model.t_start, self.model.span
        fractions = np.concatenate([np.geomspace(1e-10, 1, 201), np.linspace(0, 1, 401)])
        return np.unique(np.minimum(start + span * fractions, self.model.t_end))

    def solution_at(self, times: np.ndarray) -> np.ndarray:
        """The reference at the grid or the survey times."""
        solved_times, states = self._solution
        return states[np.searchsorted(solved_times, times)]

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        times = np.union1d(self.grid, self.survey_times)
        return times, self.reference(times)

    def reference(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        """The checked reference solution at any times from the start on."""
        model, end = self.model, max(float(times.max()), self.definition.t_end)
        if conditions or end > model.t_end:
            model = self._with_true_signs(model, end, [conditions or {}])
        with located(self.source):
            key = self._key(conditions)
            return reference_solution(model.under(conditions), times, key, self.is_smoke)

    def answer(self, *conditions: Conditions) -> Answer:
        """What predictions on the grid are scored against, pooled over any conditions."""
        grid, each = self.grid, conditions or ({},)
        states = [
            self.reference(grid, changes) if changes else self.solution_at(grid) for changes in each
        ]
        with located(self.source):
            return Answer(
                self.model,
                np.tile(grid, len(each)),
                np.concatenate(states),
                self.definition.major,
                self._key(None),
                conditions=each,
                trajectory=np.repeat(np.arange(len(each)), len(grid)),
            )

    @cached_property
    def auto_qss(self) -> tuple[str, ...]:
        return choose_qss(self.answer())

    @cached_property
    def stiffness(self) -> float:
        """The span in units of the fastest time scale along the solution (Ji et al. 2021)."""
        times = self.grid[np.linspace(0, len(self.grid) - 1, STIFFNESS_SAMPLES).astype(int)]
        rates = fastest_rates(self.model.system, times, self.solution_at(times))
        return float(rates.max() * self.model.span)

    def true_parameters(self) -> dict[str, np.ndarray]:
        """The withheld parameters on the grid, along the first experiment; NaN if measured."""
        names = [name for name in self.learn.unknown if name not in self.definition.species]
        if self.learn.is_measured:
            return {name: np.full(len(self.grid), np.nan) for name in names}
        conditions = self.true_conditions[0]
        parameters = Parameters(self.definition.changed(conditions))
        values = parameters.along(names, self.grid, self.answer(conditions).states)
        return dict(zip(names, values.T, strict=True))

    def spread(self, count: int) -> np.ndarray:
        """Times that are spaced like the scoring grid."""
        start, first, end = self.definition.t_start, self.definition.t_first, self.definition.t_end
        if first is None:
            return np.linspace(start, end, count)
        return np.minimum(start + np.geomspace(first - start, end - start, count), end)

    def _with_true_signs(self, model: Model, end: float, cases: list[Conditions]) -> Model:
        with located(self.source):
            true = with_true_signs(model, end, self._key(None), cases)
        if found := true.signed[len(model.signed) :]:
            _say_signed(self.name, found)
        return true

    def _key(self, conditions: Conditions | None) -> str:
        values = self.definition.guessed | dict(conditions or {})
        return f"{self.definition.hash_on(None)} {sorted(values.items())}"

    def _tracks(self) -> tuple[TrackName, ...]:
        definition = self.definition
        values = "a value for each parameter" if definition.guessed else None
        needs = {
            "solve": values,
            "learn": None if definition.learn else "a [learn] table",
            "emulate": values if definition.emulate else "an [emulate] table",
            "step": values if definition.step else "a [step] table",
        }
        for track in definition.tracks:
            if needs[track]:
                raise InputError(f"tracks: {track} needs {needs[track]}; add that, or remove it.")
        return tuple(track for track in definition.tracks or TRACKS if not needs[track])

    def _check_emulate(self, emulate: Emulate) -> None:
        numbers = {*self.declared.species, *self.declared.system.parameter_names}
        with located("vary"):
            valid = [name for name in self.definition.changeable if name in numbers]
            require_known("species or numeric parameter", emulate.vary, valid)
            for side in (0, 1):
                assemble(
                    self.definition.changed({n: r.range[side] for n, r in emulate.vary.items()})
                )
        if len(self.grid) < 5:
            raise InputError("it needs at least 5 scored times; raise points.")
        count = emulate.train + emulate.validation + 1.5 * emulate.test
        if count * len(self.grid) * len(self.declared.species) > MOST_NUMBERS:
            raise InputError(
                f"its trajectories would hold over {MOST_NUMBERS:,} numbers; lower train or points."
            )


class SmokeProblem(Problem):
    is_smoke = True
