"""The loss of states against the readings, without the readings' units."""

import numpy as np
from torch import Tensor

from methods.parts.learn.learned_model import LearnedModel
from problems.tasks import LearnTask
from problems.tasks.likelihood import costs

#: Sigmas that are learned count from this share of a peak, which keeps the loss above zero.
LEAST_SIGMA = 1e-9


class ReadingsLoss:
    """The mean square residual. Where its least is not the likeliest fit, twice the negative
    logarithm of the likelihood and the priors, per reading."""

    def __init__(self, model: LearnedModel, weights: np.ndarray | float) -> None:
        self.model, task = model, model.task
        rows, peaks = task.likelihood.row, reading_peaks(task)
        # Where the start is known and read directly, readings there tell nothing.
        is_telling = (task.times > task.t_start) | bool(task.needs)
        counts = np.bincount(task.experiment_of_row, is_telling)
        earlier = is_telling.cumsum() - 1 - (counts.cumsum() - counts)[task.experiment_of_row]
        lateness = np.where(is_telling, earlier / counts[task.experiment_of_row], np.inf)
        self.lateness, self.count = model.tensor(lateness[rows]), is_telling[rows].sum()
        self.times, self.peaks = model.tensor(task.times), model.tensor(peaks)
        self.weights = model.tensor(weights * np.ones(len(rows)))

    def __call__(self, states: Tensor, known: Tensor, horizon: float) -> Tensor:
        """`states` has a row per time, and `known` one per experiment. `horizon` is the share of
        each experiment that counts."""
        task = self.model.task
        parameters = known[task.experiment_of_row]
        if task.observables or task.likelihood.sigma_varies:
            parameters = self.model.parameter_values(self.times, states, parameters)
        errors, sigmas = task.likelihood.errors_and_sigmas(states, parameters)
        if task.likelihood.sigma_varies or task.laplace_columns or task.priors:
            terms = 2 * self._negative_logs(errors, sigmas)
        else:
            # One factor for all readings: it sets the size of the loss, and not its minimum.
            weights = self.weights / sigmas
            terms = (errors * (weights / (weights * self.peaks).max())).square()
        total = terms[self.lateness < min(horizon, 1)].sum()
        if task.priors:
            total = total + 2 * task.priors.negative_log(self.model.constants())
        return total / self.count

    def _negative_logs(self, errors: Tensor, sigmas: Tensor) -> Tensor:
        likelihood = self.model.task.likelihood
        sigmas = likelihood.with_shared_sigma(errors, sigmas)
        logs = (sigmas / (LEAST_SIGMA * self.peaks)).log()
        return costs(errors / sigmas, likelihood.is_laplace) + logs


def reading_peaks(task: LearnTask) -> np.ndarray:
    """For each reading, its column's peak. On a log scale errors have no unit, and it is 1."""
    likelihood = task.likelihood
    signals = np.abs(likelihood.table[:, len(task.species) :])
    peaks = np.append(task.peak, np.fmax.reduce(signals, axis=0, initial=0))
    is_log = np.isin(likelihood.names, list(task.noise_scales))
    return np.where(is_log | (peaks == 0), 1.0, peaks)[likelihood.column]
