"""Two ways to train every weight of a window's network."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np
from scipy.linalg import lapack

from methods.parts.windows.layers import Pass
from methods.parts.windows.residual import Candidate, Collocation, Linearisation
from methods.parts.windows.settings import MarchingSettings
from methods.parts.windows.window_steps import NormalEquations, cholesky

#: Mixtures of features that are smaller than this are lost in rounding.
RIDGE = 1e-11
#: The damping is at least this share of the diagonal, which rounding blurs.
LEAST_DAMPING = 1e-13
#: The damping's factors after a step that fails and one that works, and the tries of a step.
RAISING, EASING, TRIES = 10.0, 1 / 3, 3
MOST_RAISING = 1e8
#: The first steps are taken whatever the loss does: the guess may have its scales far too small.
FREE_STEPS = 2
#: As for the other PINNs: the width of Adam's Huber loss, and its share of steps to warm up in.
HUBER, WARM_UP = 0.1, 0.02
#: Adam's steps are small, so it keeps a Jacobian for this many.
REFRESH = 10


class Optimiser(ABC):
    #: The start leaves out mixtures of features that are smaller than this.
    cutoff: float

    def __init__(self, settings: MarchingSettings, points: Collocation, hidden: np.ndarray) -> None:
        self.settings, self.points, self.reach = settings, points, len(points.x)
        first, guess = points.through(hidden), points.window.guess(points.since, points.floor)
        output_weights = np.linalg.lstsq(first.values, guess, self.cutoff)[0]
        self._move_to(Candidate(points, first, output_weights))

    @abstractmethod
    def step(self, progress: float) -> None:
        """`progress` is the share done of the window's training."""

    def look_as_far_as(self, horizon: float) -> None:
        """Only this share of the points counts from here on."""
        self.reach = self.linear.reach = math.ceil(horizon * len(self.points.x))
        self.linear.measure(self.candidate)

    def is_hopeless(self, target: float, steps_left: int) -> bool:
        return not math.isfinite(self.linear.worst)

    def _move_to(self, candidate: Candidate) -> None:
        self.candidate, self.linear = candidate, Linearisation(candidate, self.reach)


class LevenbergMarquardt(Optimiser):
    """The damping follows the squared residual (Yamashita and Fukushima 2001).

    Tanh units are so alike that output weights are large, and cancel. A plain step in the hidden
    weights would undo that. So each step is found with orthonormal features, and the output
    weights then follow the hidden ones, as in variable projection (Golub and Pereyra 1973).
    """

    cutoff = 1e-9

    def __init__(self, settings: MarchingSettings, points: Collocation, hidden: np.ndarray) -> None:
        super().__init__(settings, points, hidden)
        self.damping = settings.damping
        #: The largest residual before each step.
        self.history: list[float] = []

    def step(self, progress: float) -> None:
        at, linear = self.candidate, self.linear
        mixtures, slopes = _orthonormal(at.hidden)
        values = at.hidden.values @ mixtures
        # Of what a hidden weight does, only the part that the output weights cannot.
        moves, slope_moves = at.hidden.sensitivities(at.output_weights / linear.scale)
        within = np.tensordot(slopes.T, slope_moves, 1)
        moves -= np.tensordot(values, within, 1)
        slope_moves -= np.tensordot(slopes, within, 1)

        matrix, gradient = self._normal_equations(values, slopes, moves, slope_moves)
        split = at.output_weights.size
        shares = np.where(np.arange(len(matrix)) < split, self.settings.output_damping, 1)
        self.history.append(linear.worst)
        for _ in range(TRIES):
            damping = self.damping * np.sum(linear.residual**2) * shares
            with suppress(np.linalg.LinAlgError):
                outer, inner = np.split(_damped_solution(matrix, damping, gradient), [split])
                change = slopes @ outer.reshape(at.output_weights.shape) + slope_moves @ inner
                trial = self._following(
                    at.hidden.weights - inner, at.slopes - change * linear.scale
                )
                limit = linear.loss if len(self.history) > self.free_steps else np.inf
                if np.mean(linear.residual_of(trial) ** 2) < limit:
                    self.damping *= EASING
                    self._move_to(trial)
                    return
            self.damping = min(self.damping * RAISING, MOST_RAISING * self.settings.damping)

    @property
    def free_steps(self) -> int:
        return FREE_STEPS if self.points.is_relative else 0

    def is_hopeless(self, target: float, steps_left: int) -> bool:
        """At the pace of the last two steps."""
        if len(self.history) <= FREE_STEPS:
            return super().is_hopeless(target, steps_left)
        pace = min(self.linear.worst / self.history[-2], 1.0)
        return not self.linear.worst * pace ** (steps_left / 2) <= target

    def _normal_equations(
        self, values: np.ndarray, slopes: np.ndarray, moves: np.ndarray, slope_moves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower triangle of G^T G, and G^T r, with the output weights first."""
        linear, near = self.linear, slice(self.reach)
        each, (a, b) = linear.matrices[near], linear.parts(moves[near], slope_moves[near])
        columns = np.concatenate([each @ a + b, linear.residual[near, :, None]], axis=2)
        outer = NormalEquations(*linear.parts(values[near], slopes[near]))
        flat = columns.reshape(-1, columns.shape[2])
        rows = np.concatenate([outer.sides(each, columns), flat.T[:-1] @ flat])
        matrix, split = np.zeros((len(rows), len(rows)), order="F"), len(rows) - moves.shape[2]
        matrix[:split, :split] = outer.matrix(each)
        matrix[split:] = rows[:, :-1].T
        return matrix, rows[:, -1]

    def _following(self, weights: np.ndarray, slopes: np.ndarray) -> Candidate:
        """With the output weights that come closest to these slopes of y."""
        mixtures, basis = _orthonormal(hidden := self.points.through(weights))
        return Candidate(self.points, hidden, mixtures @ (basis.T @ slopes))


class Adam(Optimiser):
    """Kingma and Ba (2015), on all points at once, with a rate that falls as a cosine."""

    cutoff = 1e-2

    def __init__(self, settings: MarchingSettings, points: Collocation, hidden: np.ndarray) -> None:
        super().__init__(settings, points, hidden)
        self.taken = 0
        self.mean, self.square = np.zeros((2, len(hidden) + self.candidate.output_weights.size))

    def step(self, progress: float) -> None:
        at, gradient = self.candidate, self._gradient()
        gradient = np.nan_to_num(gradient / max(np.linalg.norm(gradient), 1))
        self.taken += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.01 * (gradient**2 - self.square)
        size = np.sqrt(self.square / (1 - 0.99**self.taken)) + 1e-15
        share = min(progress / WARM_UP + 0.01, (1 + math.cos(math.pi * progress)) / 2)
        step = self.settings.learning_rate * share / (1 - 0.9**self.taken) * self.mean / size
        split = at.output_weights.size
        outer = at.output_weights - step[:split].reshape(-1, at.y.shape[1]) * self.linear.scale
        trial = Candidate(self.points, self.points.through(at.hidden.weights - step[split:]), outer)
        if not np.isfinite(trial.raw).all():
            return
        self.candidate = trial
        self.linear.measure(trial)
        if self.taken % REFRESH == 0:
            with suppress(np.linalg.LinAlgError):
                self._move_to(trial)

    def _gradient(self) -> np.ndarray:
        """By the output weights in units of the scales, and then by the hidden ones."""
        at, linear = self.candidate, self.linear
        plain = linear.residual.clip(-HUBER, HUBER) / len(at.y)
        turned = (plain[:, None] @ linear.matrices)[:, 0]
        a, b = linear.parts(*np.eye(2))
        by_y, by_slopes = a[0] * turned + b[0] * plain, a[1] * turned + b[1] * plain
        outer = at.hidden.values.T @ by_y + at.hidden.slopes.T @ by_slopes
        back = (at.output_weights / linear.scale).T
        return np.append(outer, at.hidden.gradient(by_y @ back, by_slopes @ back))


OPTIMISERS: dict[str, type[Optimiser]] = {"lm": LevenbergMarquardt, "adam": Adam}


def _orthonormal(hidden: Pass) -> tuple[np.ndarray, np.ndarray]:
    """Mixtures of the features whose slopes are orthonormal, and those slopes."""
    count = hidden.slopes.shape[1]
    q, r = np.linalg.qr(np.concatenate([hidden.slopes, RIDGE * np.eye(count)]))
    return lapack.dtrtri(r)[0], q[:-count]


def _damped_solution(matrix: np.ndarray, damping: np.ndarray, side: np.ndarray) -> np.ndarray:
    damped = matrix.copy("F")
    np.fill_diagonal(damped, matrix.diagonal() * (1 + LEAST_DAMPING) + damping)
    return lapack.dpotrs(cholesky(damped), side, True)[0]
