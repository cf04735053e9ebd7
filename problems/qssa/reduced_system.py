"""A QSSA reduction as a model of its own, which an ordinary solver can integrate."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from problems.formulas.functions import TIME, number
from problems.formulas.marks import Marks
from problems.kinetics.system import Model, System
from problems.qssa.reduction import Reduction
from problems.solvers.work import WorkCapError

#: A solve ends after this many iterations of the search for roots that it has lost.
MOST_RELAXATION_WORK = 10_000
#: The step out of a singular start, as a share of the span or of the time for a full change.
#: Much nearer to the singularity, the rates are too blurred by rounding for an accurate solver.
FIRST_STEP = 1e-6


class DerivedSystem(System):
    """One that follows from a reduction, with the full model's switches. It takes one NumPy state
    at a time."""

    def __init__(self, reduction: Reduction) -> None:
        self.reduction, self.full = reduction, reduction.model.system
        self.species, self.depends_on_time = self.full.species, self.full.depends_on_time
        self.parameter_names, self.parameter_values = (), np.empty(0)
        self.marks = self._marks_of_its_species()

    @property
    def conservation_laws(self) -> np.ndarray:
        return np.empty((0, len(self.species)))

    def switch_times(self, start: float, end: float, parameters: Any, y: Any) -> np.ndarray:
        return self.reduction.model.switches_until(end)

    def _marks_of_its_species(self) -> Marks:
        species, full = list(map(sympy.Symbol, self.species)), self.full
        pairs = zip(full.parameter_names, full.parameter_values, strict=True)
        values = {sympy.Symbol(name): number(value) for name, value in pairs}
        marks = (mark._replace(argument=mark.argument.xreplace(values)) for mark in full.marks)
        return Marks((m for m in marks if m.argument.free_symbols <= {TIME, *species}), species)


class ReducedSystem(DerivedSystem):
    """Each root is the next search's guess."""

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        self.species = tuple(self.full.species[index] for index in reduction.slow)
        self.marks = self._marks_of_its_species()
        self._root: np.ndarray | None = None

    def rhs(self, t: Any, y: Any, parameters: Any = None) -> Any:
        return self.reduction.rhs(np.array([t]), self._state(t, y))[0]

    def jacobian(self, t: Any, y: Any, parameters: Any = None) -> Any:
        return self.reduction.jacobian(np.array([t]), self._state(t, y))[0]

    def _state(self, t: float, y: np.ndarray) -> np.ndarray:
        if self.reduction.search.relaxation_work > MOST_RELAXATION_WORK:
            raise WorkCapError(f"reached its work cap in the search for QSS roots at t = {t:.3g}")
        # The root is sought where it exists; the slow species keep their sign in the rates.
        slow = self.reduction.model.folded(y, self.reduction.slow)
        states = self.reduction.complete(np.array([t]), slow[None], self._root)
        if np.isfinite(states).all():
            self._root = states[:, self.reduction.fast]
        states[:, self.reduction.slow] = y
        return states


def reduced_model(reduction: Reduction) -> Model:
    model, system = reduction.model, ReducedSystem(reduction)
    initial = model.initial[reduction.slow]
    if reduction.starts_singular:  # one tiny step of the full system leads out of it
        rates = reduction.rhs(np.array([model.t_start]), model.initial[None])[0]
        pace = np.abs(rates).max() / (np.abs(initial).max() or np.inf)
        initial = initial + rates * FIRST_STEP / max(pace, 1 / model.span)
    plain = Model(system=system, initial=initial, t_start=model.t_start, t_end=model.t_end)
    return replace(plain, max_step=model.max_step)
