"""From states to readings, their residuals and their likelihood, in NumPy and torch alike."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from problems.formulas.codegen import generate
from problems.formulas.functions import TIME
from problems.formulas.libraries import library_of, like
from problems.kinetics.system import Array, Model
from problems.schema.learn import NoiseScale
from problems.tasks.experiment import Experiment

#: On a log scale, a prediction of zero or less counts as this.
TINY = 1e-300
LOG_OF_BASE = {"log": 1.0, "log10": math.log(10)}


def on_scale(values: Array, log_of_base: np.ndarray) -> Array:
    """Their logarithms to these bases. A 0 stands for a linear scale."""
    if not log_of_base.any():
        return values
    xp, bases = library_of(values), like(values, log_of_base)
    logs = xp.log(values.clip(min=TINY)) / bases.clip(min=1)
    return xp.where(bases > 0, logs, values)


def costs(residuals: Array, is_laplace: np.ndarray) -> Array:
    """What each adds to the negative logarithm of a density."""
    if not is_laplace.any():
        return residuals**2 / 2
    is_chosen = like(residuals, is_laplace * 1.0) > 0
    return library_of(residuals).where(is_chosen, abs(residuals), residuals**2 / 2)


class Likelihood:
    """Of independent readings with normal or Laplace noise.

    Rows are the experiments' times, one below the other. `states` has the shape (..., rows,
    species) and `parameters` (..., rows, parameters). Results have the shape (..., readings).
    """

    def __init__(
        self,
        model: Model,
        experiments: Sequence[Experiment],
        observables: Mapping[str, sympy.Expr],
        sigmas: Mapping[str, sympy.Expr],
        scales: Mapping[str, NoiseScale],
        laplace: Collection[str],
    ) -> None:
        self.names = (*model.species, *observables)
        #: All readings, with a column per name, and NaN where there is none.
        self.table = np.column_stack(
            [
                np.concatenate([e.observations for e in experiments]),
                *(pooled(experiments, "signals", name) for name in observables),
            ]
        )
        # Nothing can fit a fixed species.
        counts = ~np.isnan(self.table) & ~np.isin(self.names, model.fixed)
        self.column, self.row = np.nonzero(counts.T)
        self.measured = self.table[self.row, self.column]
        self._columns = []
        for index in np.unique(self.column):
            name, is_read = self.names[index], self.column == index
            formulas = [observables.get(name, sympy.Symbol(name)), sigmas.get(name, sympy.S.One)]
            column = _Column(model, experiments, name, self.row[is_read], formulas)
            self._columns.append(column)

        def by_reading(values: Sequence[Any]) -> np.ndarray:
            return np.array(values)[self.column]

        self._given = np.concatenate([[], *(column.given for column in self._columns)])
        #: The readings that have no sigma share one, which is estimated from their errors.
        self.is_unstated = np.isnan(self._given) & ~by_reading([n in sigmas for n in self.names])
        self._log_of_base = by_reading([LOG_OF_BASE.get(scales.get(n, ""), 0) for n in self.names])
        self._is_log = self._log_of_base > 0
        self.is_laplace = by_reading([name in laplace for name in self.names])
        #: Whether a sigma is a formula.
        self.sigma_varies = not all(sigma.is_number for sigma in sigmas.values())

    def predicted(self, states: Array, parameters: Array) -> Array:
        return self._evaluate(states, parameters)[0]

    def errors_and_sigmas(self, states: Array, parameters: Array) -> tuple[Array, Array]:
        """On the noise's scale. Where no sigma is stated, it is 1."""
        predicted, sigmas = self._evaluate(states, parameters)
        errors = self.on_noise_scale(predicted) - self.on_noise_scale(like(states, self.measured))
        if not (lacks := np.isnan(self._given)).all():
            is_by_formula = like(states, lacks * 1.0) > 0
            sigmas = library_of(states).where(is_by_formula, sigmas, like(states, self._given))
        return errors, abs(sigmas)  # a share of a negative signal is a sigma too

    def residuals(self, states: Array, parameters: Array) -> Array:
        errors, sigmas = self.errors_and_sigmas(states, parameters)
        return errors / sigmas

    def negative_log(self, states: Array, parameters: Array) -> Any:
        """With all constant terms, and as a density of the readings themselves, as in PEtab."""
        errors, sigmas = self.errors_and_sigmas(states, parameters)
        sigmas = self.with_shared_sigma(errors, sigmas)
        total = (costs(errors / sigmas, self.is_laplace) + library_of(states).log(sigmas)).sum(-1)
        widths = np.where(self.is_laplace, 2, math.sqrt(2 * math.pi))
        slopes = (self.measured * self._log_of_base)[self._is_log]
        return total + float(np.log(widths).sum() + np.log(slopes).sum())

    def with_shared_sigma(self, errors: Array, sigmas: Array) -> Array:
        """With the likeliest one for the readings that have none."""
        if not self.is_unstated.any():
            return sigmas
        shared = self.likeliest_factors(errors, self.is_unstated[None] * 1.0)
        return library_of(errors).where(like(errors, self.is_unstated * 1.0) > 0, shared, sigmas)

    def likeliest_factors(self, residuals: Array, groups: np.ndarray) -> Array:
        """For the sigmas of each group of readings, which is a row of ones and zeros."""
        shares = groups / groups.sum(axis=1, keepdims=True).clip(min=1)
        square = residuals**2 @ like(residuals, shares * ~self.is_laplace).T
        half = abs(residuals) @ like(residuals, shares * self.is_laplace).T / 2
        return half + (half**2 + square).clip(min=TINY) ** 0.5

    def on_noise_scale(self, values: Array) -> Array:
        return on_scale(values, self._log_of_base)

    def _evaluate(self, states: Array, parameters: Array) -> tuple[Array, Array]:
        if not self._columns:
            return states[..., :0, 0], states[..., :0, 0]
        with np.errstate(all="ignore"):
            parts = zip(*(column(states, parameters) for column in self._columns), strict=True)
        predicted, sigmas = (library_of(states).concatenate(part, -1) for part in parts)
        return predicted, sigmas


class _Column:
    """An observable and its sigma, at the rows where it was read."""

    def __init__(
        self,
        model: Model,
        experiments: Sequence[Experiment],
        name: str,
        rows: np.ndarray,
        formulas: Sequence[sympy.Expr],
    ) -> None:
        self.given = pooled(experiments, "sigmas", name)[rows]
        self._rows, self._formulas = rows, formulas
        self._times = np.concatenate([e.times for e in experiments])[rows]
        self._code: dict[str, Callable[..., list[Any]]] = {}
        used = sorted({s.name for f in formulas for s in f.free_symbols if s != TIME})
        self._species = {name: model.species.index(name) for name in used if name in model.species}
        #: Each one's place among the parameters, by row, and the numbers that replace it.
        self._parameters: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        places = {name: place for place, name in enumerate(model.system.parameter_names)}
        for parameter in (name for name in used if name not in self._species):
            cells = pooled(experiments, "row_parameters", parameter)[rows]
            self._parameters[parameter] = (
                np.array([places[cell if isinstance(cell, str) else parameter] for cell in cells]),
                np.array([np.nan if isinstance(cell, str) else cell for cell in cells]),
            )

    def __getstate__(self) -> dict[str, Any]:
        """Generated code cannot travel to a worker process, which generates its own."""
        return self.__dict__ | {"_code": {}}

    def __call__(self, states: Any, parameters: Any) -> list[Any]:
        xp = library_of(states)
        if (key := xp.name) not in self._code:
            symbols = [TIME, *map(sympy.Symbol, [*self._species, *self._parameters])]
            self._code[key] = generate(self._formulas, symbols, key)
        inputs = [like(states, self._times)]
        inputs += [states[..., self._rows, index] for index in self._species.values()]
        for places, numbers in self._parameters.values():
            inputs.append(parameters[..., self._rows, places])
            if not np.isnan(numbers).all():
                stated = like(states, numbers)
                inputs[-1] = xp.where(xp.isnan(stated), inputs[-1], stated)
        zeros = like(states, np.zeros((*states.shape[:-2], len(self._rows))))
        return [zeros + values for values in self._code[key](*inputs)]


def pooled(experiments: Sequence[Experiment], series: str, name: str) -> np.ndarray:
    return np.concatenate(
        [getattr(e, series).get(name, np.full(len(e.times), np.nan)) for e in experiments]
    )
