"""What the learn track gives a method."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

import numpy as np
import sympy

from problems.errors import InputError
from problems.formulas.libraries import library_of, like
from problems.kinetics.system import Array, Model
from problems.schema.learn import NoiseScale, Unknown
from problems.schema.values import Conditions
from problems.solvers.traces import seeds
from problems.tasks.experiment import Experiment
from problems.tasks.likelihood import Likelihood
from problems.tasks.priors import Priors

#: As a share of a peak.
TRACE = 1e-6


class Need(Enum):
    """What a task may ask beyond fitting positive rate constants to readings of species."""

    OBSERVABLES = "readings that are formulas of the species"
    UNKNOWN_STARTS = "unknown values at the start"
    LINEAR_UNKNOWNS = "unknowns that may be zero or negative"
    LINKED_CONDITIONS = "conditions that follow from unknowns"
    NOISE_MODEL = "noise other than one given sigma per species"
    LAPLACE_NOISE = "Laplace noise"
    PRIORS = "priors"
    STEADY_STATES = "steady states"


@dataclass(frozen=True, kw_only=True)
class LearnTask(Model):
    """The equations with each unknown at its guess, and observations."""

    #: Each is a parameter of the system, or a species' initial value.
    unknowns: Mapping[str, Unknown]
    experiments: tuple[Experiment, ...]
    #: Whether the equations lack reactions.
    is_incomplete: bool
    #: Whether the observations are free of noise.
    is_exact: bool
    #: Formulas in time, species and parameters: of what is read but no species, and of sigmas.
    observables: Mapping[str, sympy.Expr] = field(default_factory=dict)
    sigma_formulas: Mapping[str, sympy.Expr] = field(default_factory=dict)
    #: For the columns whose noise is not on a linear scale.
    noise_scales: Mapping[str, NoiseScale] = field(default_factory=dict)
    #: The columns whose noise has a Laplace distribution, and not a normal one.
    laplace_columns: tuple[str, ...] = ()
    #: The parameters on which no state depends.
    passive: frozenset[str] = frozenset()

    @cached_property
    def needs(self) -> frozenset[Need]:
        experiments = [*self.experiments, *(e.before for e in self.experiments if e.before)]
        has = {
            Need.OBSERVABLES: self.observables,
            Need.UNKNOWN_STARTS: self.unknowns.keys() & {*self.species, *self.start_rules.inputs},
            Need.LINEAR_UNKNOWNS: self.is_linear.any(),
            Need.LINKED_CONDITIONS: any(e.linked for e in experiments),
            Need.NOISE_MODEL: self.noise_scales
            or self.likelihood.sigma_varies
            or any(e.sigmas for e in experiments),
            Need.LAPLACE_NOISE: self.laplace_columns,
            Need.PRIORS: self.priors,
            Need.STEADY_STATES: any(np.isinf(e.times).any() for e in experiments),
        }
        return frozenset(need for need, found in has.items() if found)

    @cached_property
    def likelihood(self) -> Likelihood:
        noise = self.sigma_formulas, self.noise_scales, self.laplace_columns
        return Likelihood(self, self.experiments, self.observables, *noise)

    @cached_property
    def priors(self) -> Priors:
        return Priors(self.unknowns.values())

    @property
    def times(self) -> np.ndarray:
        """Of all experiments, one below the other. These are the rows of `likelihood`."""
        return np.concatenate([experiment.times for experiment in self.experiments])

    @cached_property
    def experiment_of_row(self) -> np.ndarray:
        counts = [len(experiment.times) for experiment in self.experiments]
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def readings(self) -> np.ndarray:
        """The observations of all experiments, one below the other."""
        return np.concatenate([experiment.observations for experiment in self.experiments])

    @property
    def is_observed(self) -> np.ndarray:
        return ~np.isnan(self.readings).all(axis=0)

    @cached_property
    def peak(self) -> np.ndarray:
        """Each species' largest reading or initial value; without either, the largest of all."""
        starts = [self.setup(experiment, self.guesses)[0] for experiment in self.experiments]
        peak = np.fmax.reduce(np.abs([*starts, *self.readings]), axis=0)
        is_amount = ~np.isin(self.species, [*self.fixed, self.temperature or ""])
        return np.where(peak > 0, peak, peak[is_amount].max(initial=0) or 1.0)

    @cached_property
    def negligible(self) -> np.ndarray:
        """Below this a solver's tolerance may be absolute. An unobserved species may be a trace."""
        usual = self.peak * np.where(self.is_observed, 1e-2, TRACE)
        # What grows from a trace keeps that trace's relative error.
        starts = (self.under(self.conditions_of(e, self.guesses)) for e in self.experiments)
        least = np.min([usual, *map(seeds, starts)], axis=0)
        for index, targets in enumerate(self.events.targets):  # one may seed, or dilute
            states = np.array([self.initial, self.peak])
            new = self.events.values(index, self.t_start, states, self.system.parameter_values)
            least[targets] = np.minimum(least[targets], np.where(new > 0, new, np.inf).min(axis=0))
        return np.where(least < TRACE * self.peak, least, usual)

    @property
    def sigma(self) -> np.ndarray | None:
        """Each species' measurement error, if the problem states it as a number."""
        numbers = {name: float(f) for name, f in self.sigma_formulas.items() if f.is_number}
        if numbers.keys().isdisjoint(self.species):
            return None
        return np.array([numbers.get(name, np.inf) for name in self.species])

    @property
    def weights(self) -> np.ndarray:
        """What each species' errors are multiplied by. Nothing can fit a fixed species."""
        return ~np.isin(self.species, self.fixed) / (1.0 if self.sigma is None else self.sigma)

    @cached_property
    def guesses(self) -> np.ndarray:
        return np.array([unknown.guess for unknown in self.unknowns.values()], float)

    @cached_property
    def is_linear(self) -> np.ndarray:
        return np.array([unknown.scale == "linear" for unknown in self.unknowns.values()], bool)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How far each unknown moves per unit of x, at its guess."""
        return np.array(list(map(_size, self.unknowns.values())), float)

    def values_at(self, x: Array) -> Array:
        """The unknowns: guess * exp(x), or on a linear scale guess + x * size."""
        linear = like(x, self.is_linear * 1.0)
        growth = library_of(x).exp(x * (1 - linear))
        return like(x, self.guesses) * growth + x * linear * like(x, self.sizes)

    @property
    def log_bounds(self) -> np.ndarray:
        """The lowest and the highest x, as two rows with a column per unknown."""
        bounds = np.array([unknown.bounds for unknown in self.unknowns.values()]).reshape(-1, 2).T
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(bounds / self.guesses)
        return np.where(self.is_linear, (bounds - self.guesses) / self.sizes, logs)

    def setup(
        self, experiment: Experiment, values: Array, steady_state: Array | None = None
    ) -> tuple[Array, Array]:
        """Its initial values and parameters, for `values` of the shape (..., unknowns).

        `steady_state` is that of `experiment.before`. The start rules do not see it.
        """
        count, places = len(self.species), self._places
        stated = np.concatenate([self.initial, self.system.parameter_values])
        table = like(values, np.tile(stated, (*values.shape[:-1], 1)))
        table[..., [places[name] for name in self.unknowns]] = values
        for name, value in experiment.conditions.items():
            table[..., places[name]] = value
        rules = experiment.rules or self.start_rules
        # Copies, as torch cannot differentiate through what is then overwritten.
        inputs = {name: 1 * table[..., places[name]] for name in rules.inputs}
        derived = rules.derive(inputs, experiment.conditions, library_of(values).name)
        for name, value in derived.items():
            table[..., places[name]] = value
        if steady_state is not None:
            carried = [places[name] for name in self.carried_over(experiment)]
            table[..., carried] = steady_state[..., carried]
        return table[..., :count], table[..., count:]

    def carried_over(self, experiment: Experiment) -> list[str]:
        """The species that keep their values from `experiment.before`."""
        stated = {*experiment.conditions, *experiment.linked}
        return [name for name in self.species if name not in stated]

    def conditions_of(
        self, experiment: Experiment, values: np.ndarray, steady_state: np.ndarray | None = None
    ) -> dict[str, float]:
        """All that sets it apart, in numbers, as `predict` takes it."""
        names = [*experiment.conditions, *experiment.linked]
        names += [] if steady_state is None else [*self.species, *self.start_rules.formulas]
        table = np.concatenate(self.setup(experiment, values, steady_state))
        return {name: float(table[self._places[name]]) for name in names}

    def filled_in(self, experiment: Experiment) -> np.ndarray:
        """Its observations, with the initial value where there is none."""
        initial = self.setup(experiment, self.guesses)[0]
        return np.where(np.isnan(experiment.observations), initial, experiment.observations)

    def require_settable(self, conditions: Conditions | None) -> None:
        for name in (self.unknowns.keys() - set(self.species)) & (conditions or {}).keys():
            raise InputError(f"{name} is learned, so it cannot be set.")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.species + self.system.parameter_names)}


def _size(unknown: Unknown) -> float:
    if unknown.scale == "log":
        return unknown.guess
    width = unknown.bounds[1] - unknown.bounds[0]
    return width / 10 if np.isfinite(width) else abs(unknown.guess) or 1.0
