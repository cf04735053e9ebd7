"""The walk over adaptive windows of time with any basis, and the surrogate that it leaves."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from methods.contract import DivergedError, Monitor, OutOfBudgetError, Surrogate
from methods.parts.solve.windows.bases import Basis
from problems.errors import InputError
from problems.kinetics.system import Model
from problems.schema.values import Conditions
from problems.solvers.pieces import Piece, Stop, follow
from problems.solvers.triggers import turn_in_step
from problems.solvers.work import SolverError

#: As a share of the time since the last switch, or else of the first scored time.
NARROWEST = 1e-25
#: A window stops short of a mark by this share of its width, and a hair is this share of the time.
SHORT, HAIR = 1e-5, 1e-9


def chebyshev_points(count: int) -> np.ndarray:
    """On (-1, 1]: with a window's end but not its start, where y is given."""
    return -np.cos(np.pi * (np.arange(count) + 0.5) / (count - 0.5))


def position(since: np.ndarray, width: float | np.ndarray, age: float | None) -> np.ndarray:
    """x at times since a window's start: linear in the logarithm of `age` + time, or in time."""
    if age is None:
        return 2 * since / width - 1
    return 2 * np.log1p(since / age) / np.log1p(width / age) - 1


@dataclass(frozen=True)
class Window:
    piece: Piece
    #: Counted from the start of the piece.
    start: float
    width: float
    #: At its start. The rate is the one that the window before ended with, or else zero.
    state: np.ndarray
    rate: np.ndarray

    def times(self, since: np.ndarray) -> np.ndarray:
        """At which to evaluate the rates, from times since the window's start."""
        return (self.piece.start + (self.start + since)).clip(*self.piece.interior)

    def guess(self, since: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """The change at the given rate, with a fall slowing down so as not to reach zero."""
        change = since[:, None] * self.rate
        return change / (1 + np.maximum(-change, 0) / (np.abs(self.state) + floor))


def _straight_on(window: Window, since: np.ndarray) -> np.ndarray:
    return window.state + (since[:, None] - window.start) * window.rate


@dataclass(frozen=True)
class WindowFit:
    output_weights: np.ndarray
    end_state: np.ndarray
    end_rate: np.ndarray
    #: The largest one between the collocation points, relative to its species.
    residual: float
    hidden: np.ndarray
    age: float | None = None


class March(ABC):
    """Each window starts where the one before ended. None spans a switch or an event."""

    def __init__(
        self, model: Model, basis: Basis, points: int, t_first: float, monitor: Monitor, budget: int
    ) -> None:
        self.model, self.basis, self.monitor = model, basis, monitor
        self.budget = monitor.steps(budget, None)
        self.hidden = basis.draw(np.random.default_rng(monitor.seed))
        self.x = chebyshev_points(points)
        self.between = (self.x[1:] + self.x[:-1]) / 2
        self.wanted = self.first_width = t_first - model.t_start
        self.edges = [model.t_start]
        self.first_states: list[np.ndarray] = []
        self.fits: list[WindowFit] = []
        #: Where the last window ended, or an event after it led.
        self.state = model.initial

    @abstractmethod
    def attempt(self, window: Window) -> tuple[WindowFit | None, float]:
        """The fit if it is good enough, and the next width as a multiple of this one."""

    def run(self) -> None:
        try:
            with np.errstate(all="ignore"):  # a window that is too wide may overflow
                (self.state,) = follow(self.model, np.array([self.model.t_end]), self.across)
        except SolverError as error:
            raise DivergedError(str(error)) from None

    def arrays(self) -> dict[str, np.ndarray]:
        """For `Windows`. The last state is held to the end."""
        edges, states, fits = self.edges, self.first_states, self.fits
        if self.model.t_end > edges[-1]:
            still = replace(fits[-1], output_weights=np.zeros_like(fits[-1].output_weights))
            edges, states, fits = [*edges, self.model.t_end], [*states, self.state], [*fits, still]
        return {
            "edges": np.array(edges),
            "first_states": np.array(states),
            "output_weights": np.array([fit.output_weights for fit in fits]),
            "hidden": np.array([fit.hidden for fit in fits]),
            "ages": np.array([fit.age for fit in fits]),
        }

    def spend(self, window: Window, unit: str) -> None:
        if next(self.budget, None) is None:
            now = window.piece.time(window.start)
            raise OutOfBudgetError(f"its budget of {unit} ended at t = {now:.6g}")

    def across(self, piece: Piece, state: np.ndarray) -> np.ndarray | Stop:
        widest = piece.max_step * 2 / np.diff(self.x).max()
        now, tried, rate = 0.0, 0.0, np.zeros_like(state)
        while now < piece.length:  # each attempt spends some of the budget
            width = min(self.wanted, widest)
            if is_last := now + 1.1 * width >= piece.length:
                width = piece.length - now
            window = Window(piece, now, width, state, rate)
            # No window fits across a jump in the rates. So after a failure it ends short of any
            # mark, and the last hair is a straight line.
            line = partial(_straight_on, window)
            if (
                tried
                and self.model.system.marks
                and (mark := turn_in_step(piece, line, now, now + tried))
            ):
                if mark - now < (hair := HAIR * abs(piece.start + mark)):
                    return Stop(np.empty((0, len(state))), mark, line(np.array([mark]))[0], True)
                width, is_last = (mark - now) * (1 - SHORT) - hair / 2, False
                window = replace(window, width=width)
            tried = width
            if not (fit := self._try(window)):
                continue
            turn = turn_in_step(piece, partial(self._along, window, fit), now, now + width)
            if turn is not None and turn < piece.length:
                wanted = self.wanted
                if not (fit := self._try(Window(piece, now, turn - now, state, rate))):
                    continue
                self.wanted = wanted
                self.keep(piece.start + turn, state, fit)
                return Stop(np.empty((0, len(state))), turn, fit.end_state, is_exact=True)
            now = piece.length if is_last else now + width
            self.keep(piece.end if is_last else piece.start + now, state, fit)
            state, rate, tried = fit.end_state, fit.end_rate, 0.0
        return state[None]

    def keep(self, end: float, first_state: np.ndarray, fit: WindowFit) -> None:
        self.state = fit.end_state
        if end > self.edges[-1]:  # or else no time that can be asked for lies in the window
            self.edges.append(end)
            self.first_states.append(first_state)
            self.fits.append(fit)

    def _along(self, window: Window, fit: WindowFit, since: np.ndarray) -> np.ndarray:
        x = position(since - window.start, window.width, fit.age)
        return window.state + self.basis.at(fit.hidden, x).values @ fit.output_weights

    def _try(self, window: Window) -> WindowFit | None:
        if window.width < NARROWEST * (window.start or self.first_width):
            now = window.piece.time(window.start)
            raise DivergedError(f"no window at t = {now:.6g} has a small residual")
        try:
            fit, growth = self.attempt(window)
        except np.linalg.LinAlgError:
            fit, growth = None, 0.25
        self.wanted = window.width * growth
        return fit


class Windows(Surrogate):
    """Output weights for each window. Here all share the hidden ones, and x is linear in time."""

    #: The names of its buffers.
    stored: ClassVar[tuple[str, ...]] = ("hidden", "edges", "first_states", "output_weights")
    hidden: Tensor
    edges: Tensor
    first_states: Tensor
    output_weights: Tensor

    def __init__(self, basis: Basis, **arrays: np.ndarray) -> None:
        super().__init__()
        self.basis = basis
        for name in self.stored:
            self.register_buffer(name, torch.from_numpy(arrays.get(name, np.empty(0))))

    def features(self, window: np.ndarray, since: np.ndarray, width: np.ndarray) -> np.ndarray:
        """What the output weights multiply. Each array has an entry or a row per time."""
        return self.basis.at(self.hidden.numpy(), position(since, width, None)).values

    def parameter_count(self) -> int:
        return self.output_weights.numel() + len(self.output_weights) * self.basis.trained

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        if conditions:
            raise InputError("a PINN holds one trajectory; train it again for other conditions.")
        edges = self.edges.numpy()
        window = (np.searchsorted(edges, times) - 1).clip(0, len(edges) - 2)
        values = self.features(window, times - edges[window], np.diff(edges)[window])
        change = np.einsum("tf,tfs->ts", values, self.output_weights.numpy()[window])
        return self.first_states.numpy()[window] + change
