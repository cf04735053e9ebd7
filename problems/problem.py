"""A problem: a model, the times at which it is scored, and what the learn track withholds."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import numpy as np
import sympy

from problems.answer import Answer
from problems.assembly import assemble, parameter_formulas
from problems.auto_qss import choose_qss
from problems.definition import Definition, Learn
from problems.dynamics import fastest_rates
from problems.errors import InputError, located, require_known, unknown_name
from problems.readers.toml import read_toml
from problems.reference import reference_solution
from problems.symbolic import TIME, generate
from problems.system import Conditions, Model

CATALOG = Path(__file__).parent / "catalog"
DEFAULT_OBSERVATIONS = 100
STIFFNESS_SAMPLES = 50


def catalog_names() -> list[str]:
    return sorted(path.stem for path in CATALOG.glob("*.toml"))


def load_problem(source: str | Path, changes: Conditions | None = None) -> "Problem":
    """From a catalog name or a file, optionally with other parameters or initial values."""
    path = Path(source)
    if str(source).lower() in catalog_names():
        path = CATALOG / f"{str(source).lower()}.toml"
    elif not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"there is no problem file '{source}'; check the path.")
        raise unknown_name("problem", str(source), catalog_names())
    with located(source):
        return Problem(read_toml(path).changed(changes or {}))


class Problem:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.name = definition.name
        self.model = self._model(definition)
        self.grid = self._spread(definition.points)
        self.tracks = ("solve", "learn") if definition.learn else ("solve",)
        if definition.learn:
            self._check_learn(definition.learn)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for problems whose scores can be compared."""
        labels = {"name", "description", "time_unit", "unit", "recipes"}
        content = self.definition.model_dump(exclude=labels, exclude_defaults=True)
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    @property
    def learn(self) -> Learn:
        if self.definition.learn is None:
            raise InputError(f"{self.name} has no [learn] table.")
        return self.definition.learn

    @cached_property
    def withheld_model(self) -> Model:
        """Each unknown is replaced by its guess, and what only served to define it is gone."""
        guesses = {name: unknown.guess for name, unknown in self.learn.unknown.items()}
        return self._model(self.definition.changed(guesses), drop_unused=True)

    @cached_property
    def observation_times(self) -> np.ndarray:
        listed = self.definition.learn.times if self.definition.learn else None
        return np.unique(self._spread(DEFAULT_OBSERVATIONS) if listed is None else listed)

    @cached_property
    def survey_times(self) -> np.ndarray:
        """Close enough together, and to the start, to see transients that the grid skips."""
        start, span = self.model.t_start, self.model.span
        fractions = np.concatenate([np.geomspace(1e-10, 1, 201), np.linspace(0, 1, 401)])
        return np.unique(np.minimum(start + span * fractions, self.model.t_end))

    def solution_at(self, times: np.ndarray) -> np.ndarray:
        """The reference at the grid, the observation times or the survey times."""
        solved_times, states = self._solution
        return states[np.searchsorted(solved_times, times)]

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        times = np.unique(np.concatenate([self.grid, self.observation_times, self.survey_times]))
        return times, self.reference(times)

    def reference(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        """The checked reference solution at any times from the start on."""
        with located(self.name):
            return reference_solution(self.model.under(conditions), times, self._key(conditions))

    def answer(self, conditions: Conditions | None = None) -> Answer:
        """What predictions on the grid are scored against."""
        grid, major = self.grid, self.definition.major
        states = self.reference(grid, conditions) if conditions else self.solution_at(grid)
        with located(self.name):
            return Answer(self.model.under(conditions), grid, states, major, self._key(conditions))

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
        """The withheld parameters along the reference solution, on the grid."""
        formulas = parameter_formulas(self.definition)
        inputs = [TIME, *map(sympy.Symbol, self.model.species)]
        function = generate([formulas[name] for name in self.learn.unknown], inputs, "numpy")
        values = function(self.grid, *self.solution_at(self.grid).T)
        return {
            name: np.broadcast_to(value, self.grid.shape)
            for name, value in zip(self.learn.unknown, values, strict=True)
        }

    def _key(self, conditions: Conditions | None) -> str:
        return f"{self.fingerprint} {sorted((conditions or {}).items())}"

    def _spread(self, count: int) -> np.ndarray:
        start, first, end = self.definition.t_start, self.definition.t_first, self.definition.t_end
        if first is None:
            return np.linspace(start, end, count)
        return np.minimum(start + np.geomspace(first - start, end - start, count), end)

    @staticmethod
    def _model(definition: Definition, drop_unused: bool = False) -> Model:
        return Model(
            system=assemble(definition, drop_unused=drop_unused),
            initial=np.array(list(definition.species.values()), float),
            t_start=definition.t_start,
            t_end=definition.t_end,
            max_step=definition.max_step,
        )

    def _check_learn(self, learn: Learn) -> None:
        in_rates = self.withheld_model.system.parameter_names
        for name in learn.unknown:
            if name not in in_rates:
                raise InputError(f"learn: unknown: no rate depends on '{name}'; remove it.")
        with located("learn: unseen"):
            known = [name for name in in_rates if name not in learn.unknown]
            require_known("species or known parameter", learn.unseen, [*self.model.species, *known])
            self.definition.changed(learn.unseen)
