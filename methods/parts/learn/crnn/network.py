"""A chemical reaction neural network: each hidden unit is one mass-action step.

A step's rate is exp(bias + sum of order * log(input)), and it changes each species by a
coefficient. Its weights are a row: the bias, the orders, the coefficients. The inputs are the
species, and then the known parameters that differ between experiments.
"""

import json
import math
from dataclasses import replace
from typing import Any

import casadi
import numpy as np

from methods.parts.learn.missing_reactions import WithTerm
from methods.parts.learn.simulator import tolerances
from problems.kinetics.assembly import TEMPERATURE_NAMES
from problems.schema.learn import Unknown
from problems.tasks import LearnTask

BIAS = 0
HIGHEST_ORDER, LARGEST_COEFFICIENT = 4, 10
#: Below this share of a negligible amount, a power of a species is bent to have a finite slope.
BEND = 1e-6


class Network:
    """What the weights mean. A row of zeros is a step that does nothing."""

    def __init__(self, task: LearnTask, steps: int) -> None:
        known = np.array([task.setup(e, task.guesses)[1] for e in task.experiments])
        linked = [name for experiment in task.experiments for name in experiment.linked]
        is_known = ~np.isin(task.system.parameter_names, linked) & (known.min(axis=0) >= 0)
        self.varied = np.flatnonzero((np.ptp(known, axis=0) > 0) & is_known)
        known, names = known[:, self.varied], np.array(task.system.parameter_names, str)
        self.species = task.species
        self.inputs = (*task.species, *names[self.varied].tolist())
        #: Inputs are divided by these, so that the bias hardly moves with an order.
        self.units = np.append(task.peak, known.max(axis=0, initial=0))
        self.bends = BEND * np.append(task.negligible / task.peak, np.full(len(self.varied), 1e-2))
        #: For a temperature, the range of 1/T: its weight is how far that moves the log of a rate.
        self.coldness = {
            len(task.species) + index: np.ptp(1 / values)
            for index, (name, values) in enumerate(zip(names[self.varied], known.T, strict=True))
            if name.lower() in TEMPERATURE_NAMES and values.min() > 0
        }
        self.can_change = ~np.isin(task.species, task.fixed)
        count, inputs = len(task.species), len(self.inputs)
        self.orders, self.changes = slice(1, 1 + inputs), slice(1 + inputs, 1 + inputs + count)
        self.reactants, self.conditions = slice(1, 1 + count), slice(1 + count, 1 + inputs)
        self.shape = steps, 1 + inputs + count
        #: The lowest and the highest row of weights.
        self.bounds = np.outer([-np.inf, np.inf], np.ones(self.shape[1]))
        self.bounds[:, self.orders] = [[0], [HIGHEST_ORDER]]
        self.bounds[:, self.orders][:, list(self.coldness)] = [[-np.inf], [np.inf]]
        self.bounds[:, self.changes] = [[-LARGEST_COEFFICIENT], [LARGEST_COEFFICIENT]]
        #: The weights that make up a step's rate constant.
        self.in_constant = np.zeros(self.shape[1], bool)
        self.in_constant[BIAS] = self.in_constant[self.conditions] = True

    def added_to(self, task: LearnTask, rtol: float) -> LearnTask:
        """With each weight as a further unknown, which starts at zero."""
        known = task.system.softened(*tolerances(task, rtol))
        system = WithTerm(known, self.rates, math.prod(self.shape))
        weight = Unknown(guess=0.0, scale="linear", bounds=(-np.inf, np.inf))
        weights = dict.fromkeys(system.weight_names, weight)
        return replace(task, system=system, unknowns={**task.unknowns, **weights})

    def rates(self, y: Any, parameters: Any, weights: Any) -> Any:
        """dy/dt, from columns of CasADi expressions."""
        inputs, steps = self._inputs(y, parameters), casadi.vertsplit(weights, self.shape[1])
        return sum(step[self.changes] * self._rate(step, *inputs) for step in steps)

    def condition_factor(self, parameters: np.ndarray, weights: np.ndarray) -> float:
        """What these weights of the conditions multiply a rate by."""
        step = np.zeros(self.shape[1])
        step[self.conditions] = weights
        y = casadi.DM(self.units[: len(self.species)])
        return float(self._rate(casadi.DM(step), *self._inputs(y, parameters)))

    def step(
        self, bias: float, reactants: np.ndarray, changes: np.ndarray, conditions: Any = 0
    ) -> np.ndarray:
        return np.concatenate([[bias], reactants, conditions + np.zeros(len(self.varied)), changes])

    def is_active(self, steps: np.ndarray) -> np.ndarray:
        return np.count_nonzero(steps[:, self.changes], axis=1) > 0

    def is_mass_action(self, step: np.ndarray) -> bool:
        """Whether the equation alone gives its orders."""
        orders = step[self.reactants]
        is_whole = (orders == orders.round()).all() and not step[self.conditions].any()
        return bool(is_whole and (orders + step[self.changes] >= 0).all())

    def equation(self, step: np.ndarray) -> str:
        changes = step[self.changes]
        left = step[self.reactants] if self.is_mass_action(step) else (-changes).clip(min=0)
        return f"{self._side(left)} -> {self._side(left + changes)}".strip()

    def constant(self, step: np.ndarray) -> float:
        """In the problem's own units. In Arrhenius' law, it is the pre-exponential factor."""
        logs = np.log(self.units)
        for index, coldness in self.coldness.items():
            logs[index] = -1 / (self.units[index] * coldness)
        return float(np.exp(step[BIAS] - step[self.orders] @ logs))

    def label(self, step: np.ndarray) -> str:
        """Without its constant, and yet unlike that of any other step."""
        law = "" if self.is_mass_action(step) else f" at {' * '.join(['k', *self._factors(step)])}"
        return self.equation(step) + law

    def entry(self, step: np.ndarray) -> str:
        """As a problem file lists it."""
        k = f"{self.constant(step):.5g}"
        rate = _quoted(" * ".join([k, *self._factors(step)]))
        law = f"k = {k}" if self.is_mass_action(step) else f"rate = {rate}"
        return f"{{ equation = {_quoted(self.equation(step))}, {law} }},"

    def _inputs(self, y: Any, parameters: Any) -> tuple[Any, Any]:
        """The logarithms of their sizes, and their signs."""
        inputs = casadi.vertcat(y, *(parameters[int(index)] for index in self.varied)) / self.units
        sizes = casadi.sqrt(inputs**2 + self.bends**2)
        logs, signs = casadi.log(sizes), inputs / sizes
        for index, coldness in self.coldness.items():
            logs[index], signs[index] = (1 - 1 / inputs[index]) / (self.units[index] * coldness), 1
        return logs, signs

    def _rate(self, step: Any, logs: Any, signs: Any) -> Any:
        # With a reactant's sign, so that the rate ends at zero and leads back from below it.
        gates = 1 + casadi.fmin(2 * step[self.orders], 1) * (signs - 1)
        size = casadi.exp(step[BIAS] + casadi.dot(step[self.orders], logs))
        return size * math.prod(gates.nonzeros())

    def _factors(self, step: np.ndarray) -> list[str]:
        return [self._factor(i, order) for i, order in enumerate(step[self.orders]) if order]

    def _factor(self, index: int, order: float) -> str:
        name = self.inputs[index]
        name = name if name.isidentifier() else f"[{name}]"
        if index in self.coldness:
            return f"exp({-order / self.coldness[index]:.7g} / {name})"
        return name if order == 1 else f"{name}^{order:.5g}"

    def _side(self, counts: np.ndarray) -> str:
        pairs = [pair for pair in zip(counts.round(5), self.species, strict=True) if pair[0]]
        return " + ".join(
            name if count == 1 else f"{np.format_float_positional(count, trim='-')} {name}"
            for count, name in pairs
        )


def _quoted(text: str) -> str:
    """A JSON string is a TOML string too."""
    return json.dumps(text, ensure_ascii=False)
