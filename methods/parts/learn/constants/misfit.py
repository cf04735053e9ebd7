"""How badly a task's readings fit, for many values of its unknowns at once."""

import numpy as np

from methods.parts.learn.constants.trust_region import Slopes
from methods.parts.learn.simulator import Simulator
from problems.tasks import LearnTask
from problems.tasks.likelihood import costs

#: Errors below this share of the readings are the solver's own.
PERFECT = 1e-7
#: In the states and parameters of one batch.
MOST_NUMBERS = 10_000_000
#: Near zero, an unknown on a linear scale is taken to be this share of its size.
NEAR_ZERO = 1e-2


class Misfit:
    """The cost is the negative logarithm of the likelihood times the priors, but for a constant, at
    x as in `task.values_at`.

    An unknown that only multiplies some sigmas has its best value in closed form, as has the sigma
    of the readings with none. So the cost ignores its x, which `completed` fills in.
    """

    def __init__(self, task: LearnTask, rtol: float) -> None:
        self.task, self.likelihood = task, task.likelihood
        self._simulator = Simulator(task, rtol)
        self.low, self.high = task.log_bounds
        self.is_passive = np.isin(list(task.unknowns), list(task.passive - _link_inputs(task)))
        measured = self.likelihood.measured
        on_scale = self.likelihood.on_noise_scale
        #: What an error of 100% would be.
        self._sizes = np.abs(on_scale(2 * measured) - on_scale(measured))
        scaled = self._sigma_factors()
        self.is_noise = np.isin(range(len(self.low)), list(scaled))
        #: The readings whose sigmas share a factor, and its lowest and highest value.
        groups = [*scaled.values(), self.likelihood.is_unstated]
        self._groups = np.array(groups, float)
        bounds = np.array([u.bounds for u in task.unknowns.values()]).reshape(-1, 2)
        limits = bounds[self.is_noise] / task.guesses[self.is_noise, None]
        self._limits = np.vstack([limits, [0, np.inf]]).T

    def cost(self, x: np.ndarray) -> np.ndarray:
        return self._judged(x, *self._errors_and_sigmas(x * ~self.is_noise))[0]

    def completed(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        """The best x so far with the best noise, and the sum of its squared errors."""
        errors, sigmas = self._errors_and_sigmas(x * ~self.is_noise)
        self._simulator.stay_near_the_latest()
        factors, task, is_noise = self._factors(errors, sigmas)[:-1], self.task, self.is_noise
        shifts = (factors - 1) * task.guesses[is_noise] / task.sizes[is_noise]
        x = x.copy()
        x[is_noise] = np.where(task.is_linear[is_noise], shifts, np.log(factors))
        return x, float(errors @ errors)

    def slopes(self, x: np.ndarray, is_free: np.ndarray, nudge: float, is_central: bool) -> Slopes:
        free = is_free.any(axis=0)
        task, x = self.task, x if (free & self.is_noise).any() else x * ~self.is_noise
        relative = np.maximum(np.abs(task.values_at(x)) / task.sizes, NEAR_ZERO)
        units = np.where(task.is_linear, relative, 1.0)[:, free]
        here, low, high = x[:, free], self.low[free], self.high[free]
        steps = np.minimum(nudge * units, (high - low) / 2)
        if is_central:
            sides = [np.minimum(steps, high - here), np.maximum(-steps, low - here)]
        else:
            sides = [np.where(here + steps <= high, steps, -steps)]
        moves = [side[:, :, None] * np.eye(x.shape[1])[free] for side in sides]
        nudged = x[:, None] + np.hstack([0 * x[:, None], *moves])
        errors, sigmas = self._errors_and_sigmas(nudged)
        factors = self._judged(x, errors[:, 0], sigmas[:, 0])[1]
        with np.errstate(all="ignore"):
            sigmas = sigmas * factors[:, None]
            residuals = errors / sigmas
            terms = np.concatenate([residuals, task.priors.residuals(task.values_at(nudged))], -1)
            vector, weights = self._pulls_and_weights(terms[:, 0], nudge)
            if self.likelihood.sigma_varies:
                terms = np.concatenate([terms, np.log(sigmas)], axis=-1)
                ones = np.ones_like(sigmas[:, 0])
                vector, weights = np.hstack([vector, ones]), np.hstack([weights, ones])
            ahead, *behind = np.split(terms[:, 1:], len(sides), axis=1)
            widths = sides[0] - sides[1] if is_central else sides[0]
            matrix = (ahead - (behind[0] if behind else terms[:, :1])) / widths[:, :, None]
            matrix = np.nan_to_num(matrix, nan=0, posinf=0, neginf=0).swapaxes(1, 2)
            signal = np.linalg.norm(self._sizes / sigmas[:, 0], axis=1)
            # The guess of an offset may be 0, which says nothing of its size.
            filling = np.minimum(signal[:, None] / np.linalg.norm(matrix, axis=1), high - low)
            is_offset = (task.is_linear & self.is_passive)[free] & np.isfinite(filling)
            units = np.where(is_offset & (filling > 0), filling, units)
            everything = np.ones((1, count := len(self._sizes)))
            misfit = (
                count**0.5 * self.likelihood.likeliest_factors(residuals[:, 0], everything)[:, 0]
            )
        return Slopes(matrix * units[:, None], vector, weights, units, misfit, signal)

    def is_perfect(self, squares: float) -> bool:
        """Priors may prefer another fit that is as close."""
        limit = (10 * PERFECT) ** 2 * float(self._sizes @ self._sizes)
        return squares < limit and not self.task.priors

    def _pulls_and_weights(
        self, residuals: np.ndarray, nudge: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cost's slope by each residual of a reading or a prior, and its weight in W."""
        priors, sizes = self.task.priors, np.abs(residuals)
        # One that lies on its kink must not weigh so much that it could never leave.
        least = nudge * sizes.mean(axis=1, keepdims=True).clip(PERFECT, 1)
        is_laplace = np.append(self.likelihood.is_laplace, priors.is_laplace)
        weights = np.where(is_laplace, 1 / np.maximum(sizes, least), 1.0)
        return weights * residuals + np.pad(priors.tilts, (len(self._sizes), 0)), weights

    def _errors_and_sigmas(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        task = self.task
        each = len(task.times) * (len(task.species) + len(task.system.parameter_names))
        axis = next((axis for axis, size in enumerate(x.shape[:-1]) if size > 1), None)
        if axis is not None and each * x[..., 0].size > MOST_NUMBERS:
            halves = zip(*map(self._errors_and_sigmas, np.array_split(x, 2, axis)), strict=True)
            errors, sigmas = (np.concatenate(pair, axis) for pair in halves)
            return errors, sigmas
        with np.errstate(all="ignore"):
            return self.likelihood.errors_and_sigmas(*self._simulator(task.values_at(x)))

    def _judged(
        self, x: np.ndarray, errors: np.ndarray, sigmas: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cost, and the best factor of each sigma."""
        with np.errstate(all="ignore"):
            factors = self._factors(errors, sigmas) @ self._groups + (1 - self._groups.sum(axis=0))
            logs = np.log(factors * sigmas if self.likelihood.sigma_varies else factors)
            cost = (costs(errors / (factors * sigmas), self.likelihood.is_laplace) + logs).sum(-1)
            cost += self.task.priors.negative_log(self.task.values_at(x))
        return np.where(np.isfinite(cost), cost, np.inf), factors

    def _factors(self, errors: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
        likeliest, least = (
            self.likelihood.likeliest_factors(sizes / sigmas, self._groups)
            for sizes in (errors, PERFECT * self._sizes)
        )
        return np.where(self._groups.any(axis=1), np.maximum(likeliest, least), 1).clip(
            *self._limits
        )

    def _sigma_factors(self) -> dict[int, np.ndarray]:
        """The unknowns that only multiply sigmas, with those readings. Any states will show it."""
        task, found = self.task, dict[int, np.ndarray]()
        if not self.likelihood.sigma_varies:
            return found
        states = np.random.default_rng(0).uniform(0.5, 1, (len(task.times), len(task.species)))

        def read(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            each = np.array([task.setup(e, values)[1] for e in task.experiments])
            return self.likelihood.errors_and_sigmas(
                states * task.peak, each[task.experiment_of_row]
            )

        with np.errstate(all="ignore"):
            errors, sigmas = read(task.guesses)
            is_taken = np.zeros(len(errors), bool)
            candidates = np.flatnonzero(self.is_passive & (task.guesses > 0))
            for index in np.setdiff1d(candidates, task.priors.places).tolist():
                new_errors, doubled = read(task.guesses * (1 + (np.arange(len(self.low)) == index)))
                is_doubled = np.isclose(doubled, 2 * sigmas, 1e-12, 0)
                is_factor = (is_doubled & ~is_taken | (doubled == sigmas)).all()
                if is_factor and is_doubled.any() and np.array_equal(new_errors, errors):
                    found[index], is_taken = is_doubled, is_taken | is_doubled
        return found


def _link_inputs(task: LearnTask) -> set[str]:
    """The unknowns that move a state through an experiment's conditions."""
    experiments = [*task.experiments, *(e.before for e in task.experiments if e.before)]
    return {
        name
        for rules in (e.rules for e in experiments if e.rules)
        for name in rules.inputs & task.unknowns.keys()
        if not rules.following([name]) <= task.passive
    }
