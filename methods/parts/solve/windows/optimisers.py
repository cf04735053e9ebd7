"""Ways to train a window's output weights, and the hidden ones of its basis."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import lapack

from methods.parts.solve.windows.bases import Features
from methods.parts.solve.windows.residual import Candidate, Collocation, Linearisation
from methods.parts.solve.windows.settings import MarchingSettings
from methods.parts.solve.windows.window_steps import NormalEquations, cholesky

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


class Directions(NamedTuple):
    """How the scaled y and its slope respond: to each feature, and to each hidden weight."""

    values: np.ndarray
    slopes: np.ndarray
    moves: np.ndarray
    slope_moves: np.ndarray


class Optimiser(ABC):
    #: The start leaves out mixtures of features that are smaller than this.
    cutoff: ClassVar[float]

    def __init__(self, settings: MarchingSettings, points: Collocation, hidden: Features) -> None:
        self.settings, self.points = settings, points
        guess = points.window.guess(points.since, points.floor)
        output_weights = np.linalg.lstsq(hidden.values, guess, self.cutoff)[0]
        self._move_to(Candidate(points, hidden, output_weights))

    @abstractmethod
    def step(self, progress: float) -> None:
        """`progress` is the share done of the window's training."""

    def is_hopeless(self, target: float, steps_left: int) -> bool:
        return not math.isfinite(self.linear.worst)

    def _move_to(self, candidate: Candidate) -> None:
        self.candidate, self.linear = candidate, Linearisation(candidate)


class LevenbergMarquardt(Optimiser):
    """The damping follows the squared residual (Yamashita and Fukushima 2001)."""

    cutoff = 1e-4
    #: The output weights' share of the damping.
    output_damping = 1.0

    def __init__(self, settings: MarchingSettings, points: Collocation, hidden: Features) -> None:
        super().__init__(settings, points, hidden)
        self.damping = settings.damping
        #: The largest residual before each step.
        self.history: list[float] = []

    def step(self, progress: float) -> None:
        linear, shape = self.linear, self.candidate.output_weights.shape
        matrix, gradient = self._normal_equations(ways := self._directions())
        split = math.prod(shape)
        shares = np.where(np.arange(len(matrix)) < split, self.output_damping, 1)
        self.history.append(linear.worst)
        is_free = self.points.is_relative and len(self.history) <= FREE_STEPS
        for _ in range(TRIES):
            damping = self.damping * np.sum(linear.residual**2) * shares
            with suppress(np.linalg.LinAlgError):
                outer, inner = np.split(_damped_solution(matrix, damping, -gradient), [split])
                trial = self._moved(ways, outer.reshape(shape), inner)
                if np.mean(linear.residual_of(trial) ** 2) < (np.inf if is_free else linear.loss):
                    self.damping *= EASING
                    self._move_to(trial)
                    return
            self.damping = min(self.damping * RAISING, MOST_RAISING * self.settings.damping)

    def is_hopeless(self, target: float, steps_left: int) -> bool:
        """At the pace of the last two steps."""
        if len(self.history) <= FREE_STEPS:
            return super().is_hopeless(target, steps_left)
        pace = min(self.linear.worst / self.history[-2], 1.0)
        return not self.linear.worst * pace ** (steps_left / 2) <= target

    def _directions(self) -> Directions:
        hidden, scaled = self.candidate.hidden, self.candidate.output_weights / self.linear.scale
        return Directions(hidden.values, hidden.slopes, *hidden.sensitivities(scaled))

    def _moved(self, ways: Directions, outer: np.ndarray, inner: np.ndarray) -> Candidate:
        at = self.candidate
        output_weights = at.output_weights + outer * self.linear.scale
        return Candidate(self.points, at.hidden.moved(inner), output_weights)

    def _normal_equations(self, ways: Directions) -> tuple[np.ndarray, np.ndarray]:
        """The lower triangle of G^T G, and G^T r, with the output weights first."""
        linear, (values, slopes, moves, slope_moves) = self.linear, ways
        each, (a, b) = linear.matrices, linear.parts(moves, slope_moves)
        columns = np.concatenate([each @ a + b, linear.residual[:, :, None]], axis=2)
        outer = NormalEquations(*linear.parts(values, slopes))
        flat = columns.reshape(-1, columns.shape[2])
        rows = np.concatenate([outer.sides(each, columns), flat.T[:-1] @ flat])
        matrix, split = np.zeros((len(rows), len(rows)), order="F"), len(rows) - moves.shape[2]
        matrix[:split, :split] = outer.matrix(each)
        matrix[split:] = rows[:, :-1].T
        return matrix, rows[:, -1]


class Projected(LevenbergMarquardt):
    """The output weights follow the hidden ones: variable projection (Golub and Pereyra 1973).

    Tanh units are so alike that a close fit has large output weights, which cancel. A plain step
    would undo that. So each step is found with features whose slopes are orthonormal.
    """

    cutoff = 1e-9
    output_damping = 1e-8

    def _directions(self) -> Directions:
        values, _, moves, slope_moves = super()._directions()
        mixtures, slopes = _orthonormal(self.candidate.hidden)
        values = values @ mixtures
        # Of what a hidden weight does, only the part that the output weights cannot.
        within = np.tensordot(slopes.T, slope_moves, 1)
        moves -= np.tensordot(values, within, 1)
        slope_moves -= np.tensordot(slopes, within, 1)
        return Directions(values, slopes, moves, slope_moves)

    def _moved(self, ways: Directions, outer: np.ndarray, inner: np.ndarray) -> Candidate:
        at = self.candidate
        wanted = at.slopes + (ways.slopes @ outer + ways.slope_moves @ inner) * self.linear.scale
        mixtures, slopes = _orthonormal(hidden := at.hidden.moved(inner))
        return Candidate(self.points, hidden, mixtures @ (slopes.T @ wanted))


class Adam(Optimiser):
    """Kingma and Ba (2015), on all points at once, with a rate that falls as a cosine."""

    cutoff = 1e-2

    def __init__(self, settings: MarchingSettings, points: Collocation, hidden: Features) -> None:
        super().__init__(settings, points, hidden)
        self.taken = 0
        self.mean, self.square = np.zeros((2, len(self._gradient())))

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
        trial = Candidate(self.points, at.hidden.moved(-step[split:]), outer)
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


def optimiser_for(settings: MarchingSettings) -> type[Optimiser]:
    if settings.optimiser == "adam":
        return Adam
    return Projected if settings.project else LevenbergMarquardt


def _orthonormal(hidden: Features) -> tuple[np.ndarray, np.ndarray]:
    """Mixtures of the features whose slopes are orthonormal, and those slopes."""
    count = hidden.slopes.shape[1]
    q, r = np.linalg.qr(np.concatenate([hidden.slopes, RIDGE * np.eye(count)]))
    return lapack.dtrtri(r)[0], q[:-count]


def _damped_solution(matrix: np.ndarray, damping: np.ndarray, side: np.ndarray) -> np.ndarray:
    damped = matrix.copy("F")
    np.fill_diagonal(damped, matrix.diagonal() * (1 + LEAST_DAMPING) + damping)
    return lapack.dpotrs(cholesky(damped), side, True)[0]
