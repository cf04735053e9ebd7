"""First networks, from the readings alone: no trajectory is solved.

A species changes by the integral of the rates, and the readings give those integrals. That is
linear in the rate constants, so thousands of combinations of steps cost little. Growing a network
by its trajectories alone goes astray where most of the mechanism is missing.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.integrate import cumulative_trapezoid

from methods.parts.learn.crnn.fits import Fit
from methods.parts.learn.crnn.misfit import NetworkMisfit
from methods.parts.learn.crnn.network import Network
from methods.parts.learn.crnn.whole_steps import WholeSteps
from problems.tasks import Experiment

#: Of each size, the best so many combinations are changed further, and so many are handed on.
BEAM, HANDED_ON = 12, 4
#: Combinations grow to so many steps more than the network has, and shrink again, so many times.
SPARE_STEPS, SWEEPS = 4, 3
NUDGE = 1e-4
#: How far the temperatures may move the logarithm of a rate, beside not at all.
HEAT_LEVELS = (0.5, 1, 1.5, 2.2, 3, 4.5)

#: Positions in the list of steps.
Chosen = tuple[int, ...]


class Balances:
    def __init__(self, misfit: NetworkMisfit) -> None:
        task, whole = misfit.task, WholeSteps(misfit.network)
        self.misfit = misfit
        is_read = np.all([~np.isnan(e.observations).all(axis=0) for e in task.experiments], axis=0)
        is_read |= ~misfit.network.can_change
        sets = whole.reactants[~whole.reactants[:, ~is_read].any(axis=1)]
        levels = _condition_levels(misfit.network)
        #: The rate laws: each set of reactants, at each level of the conditions' weights.
        self.laws = [(reactants, level) for reactants in sets for level in levels]
        changes = [whole.changes(reactants) for reactants, _ in self.laws]
        changes = [options[~options[:, ~is_read].any(axis=1)] for options in changes]
        #: For each step, its changes and the position of its rate law.
        self.changes = np.concatenate(changes)
        self.source = np.repeat(np.arange(len(self.laws)), list(map(len, changes)))
        scales = is_read / task.peak
        with np.errstate(all="ignore"):
            parts = zip(*(_balance(misfit, e, sets, levels) for e in task.experiments), strict=True)
            self.integrals, gaps = (np.nan_to_num(np.concatenate(p), False, 0, 0, 0) for p in parts)
        self.gap, *self.by_unknowns = (gaps * scales).swapaxes(0, 1).reshape(gaps.shape[1], -1)
        self.shares = self.changes * scales
        self.sizes = (self.integrals**2).sum(axis=0)[self.source] * (self.shares**2).sum(axis=1)
        #: The sum of squares that each combination leaves, and its constants.
        self.found: dict[Chosen, tuple[float, np.ndarray]] = {}

    def starts(self) -> list[Fit]:
        most = self.misfit.network.shape[0]
        self._fit([()])
        grown: set[Chosen] = set()
        for _ in range(SWEEPS):
            for size in range(most + SPARE_STEPS):
                new = [chosen for chosen in self._best(size, BEAM) if chosen not in grown]
                self._fit(more for chosen in new for more in self._grown(chosen))
                grown.update(new)
            for size in range(most + SPARE_STEPS, 1, -1):
                self._fit(
                    c for group in self._best(size, BEAM) for c in combinations(group, size - 1)
                )
        return [self._start(c) for size in range(most) for c in self._best(size + 1, HANDED_ON)]

    def _best(self, size: int, count: int) -> list[Chosen]:
        of_size = (chosen for chosen in self.found if len(chosen) == size)
        return sorted(of_size, key=lambda chosen: self.found[chosen][0])[:count]

    def _fit(self, tried: Iterable[Chosen]) -> None:
        for chosen in tried:
            while chosen not in self.found:  # each turn leaves out steps that would run backwards
                columns = self._columns(chosen)
                constants = np.linalg.lstsq(columns, self.gap)[0]
                if (is_forward := constants[len(self.by_unknowns) :] > 0).all():
                    self.found[chosen] = np.square(self.gap - columns @ constants).sum(), constants
                chosen = tuple(np.compress(is_forward, chosen).tolist())

    def _grown(self, chosen: Chosen) -> list[Chosen]:
        basis = np.linalg.qr(self._columns(chosen))[0]
        pulls = self._overlaps(self.gap - basis @ (self.gap @ basis)).clip(min=0)
        new = self.sizes - sum(self._overlaps(vector) ** 2 for vector in basis.T)
        gains = pulls**2 / np.where(new > 1e-9 * self.sizes, new, np.inf)
        best = np.argsort(-gains, kind="stable")[:BEAM].tolist()
        return [tuple(sorted((*chosen, step))) for step in best if gains[step]]

    def _columns(self, chosen: Chosen) -> np.ndarray:
        steps = [
            np.outer(self.integrals[:, self.source[i]], self.shares[i]).ravel() for i in chosen
        ]
        return np.reshape([*self.by_unknowns, *steps], (-1, len(self.gap))).T

    def _overlaps(self, vector: np.ndarray) -> np.ndarray:
        """With the column of every step."""
        by_set = self.integrals.T @ vector.reshape(len(self.integrals), -1)
        return np.einsum("ij,ij->i", by_set[self.source], self.shares)

    def _start(self, chosen: Chosen) -> Fit:
        moves, rates = np.split(self.found[chosen][1], [len(self.by_unknowns)])
        steps = []
        for index, rate in zip(chosen, rates, strict=True):
            reactants, level = self.laws[self.source[index]]
            steps.append(
                self.misfit.network.step(np.log(rate), reactants, self.changes[index], level)
            )
        x = np.where(self.misfit.task.is_linear, moves, np.log((1 + moves).clip(min=0.01)))
        return Fit.of(self.misfit, x, steps)


def _condition_levels(network: Network) -> list[np.ndarray]:
    """No condition counts, or one of them does."""
    levels = [np.zeros(len(network.varied))]
    for index, unit in enumerate(np.eye(len(network.varied)), len(network.species)):
        levels += [weight * unit for weight in (HEAT_LEVELS if index in network.coldness else [1])]
    return levels


def _balance(
    misfit: NetworkMisfit, experiment: Experiment, sets: np.ndarray, levels: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Up to each time: the integral of each rate law; and for each species, the change that
    the known reactions leave unexplained, followed by what each unknown adds to it."""
    task = misfit.task
    nudges = NUDGE * np.eye(1 + len(task.unknowns))[:, 1:]
    initial, parameters = task.setup(experiment, task.values_at(nudges))
    times = np.union1d(task.t_start, experiment.times)
    states = np.tile(initial[0], (len(times), 1))
    for column, readings in zip(states.T, experiment.observations.T, strict=True):
        is_used = ~np.isnan(readings) & (experiment.times > task.t_start)
        known = [task.t_start, *experiment.times[is_used]], [column[0], *readings[is_used]]
        column[:] = np.interp(times, *known)
    rates = np.stack([task.system.rhs(times, states, values) for values in parameters], axis=1)
    reached = initial + cumulative_trapezoid(rates, times, axis=0, initial=0)
    gaps = (reached - reached[:, :1]) / NUDGE
    gaps[:, 0] = states - reached[:, 0]
    products = ((states / task.peak)[:, None] ** sets).prod(axis=2)
    factors = [misfit.network.condition_factor(parameters[0], level) for level in levels]
    return cumulative_trapezoid(np.kron(products, factors), times, axis=0, initial=0), gaps
