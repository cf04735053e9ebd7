"""Trains a basis by an optimiser on each window, or on one window for all of time."""

import math
from dataclasses import replace

import numpy as np

from methods.contract import Monitor
from methods.parts.solve.windows.bases import Basis
from methods.parts.solve.windows.march import March, Window, WindowFit
from methods.parts.solve.windows.optimisers import Optimiser, optimiser_for
from methods.parts.solve.windows.residual import (
    Candidate,
    Collocation,
    Kinetics,
    Linearisation,
    ReducedKinetics,
)
from methods.parts.solve.windows.settings import MarchingSettings
from problems.kinetics.system import Model
from problems.qssa.reduced_system import reduced_model
from problems.qssa.reduction import Reduction
from problems.solvers.pieces import Piece
from problems.tasks import SolveTask
from problems.tasks.sizes import stated_sizes, typical_sizes

#: Training goes on to this share of the tolerance, to leave room between the points.
MARGIN = 0.5
#: The residual grows about as this power of a window's width.
ORDER = 8
#: The next width, as a multiple: after a window that fails, and the most after one that passes.
SHRINKING, MOST_GROWTH = (0.25, 0.6), 8.0


class OptimisedMarch(March):
    """Each window's hidden weights start as those of the window before."""

    def __init__(
        self,
        task: SolveTask,
        basis: Basis,
        reduction: Reduction | None,
        settings: MarchingSettings,
        monitor: Monitor,
    ) -> None:
        self.settings = settings
        peak = task.peak if settings.hints else stated_sizes(task)[0]
        typical = typical_sizes(task, peak)
        model: Model = task
        self.kinetics: Kinetics
        if reduction:
            model, self.kinetics = reduced_model(reduction), ReducedKinetics(reduction)
        else:
            atol = settings.rtol * settings.floor * typical
            self.kinetics = task.system.softened(settings.rtol, atol)
        marched = reduction.slow if reduction else slice(None)
        self.peak, self.typical = np.where(peak > 0, peak, typical)[marched], typical[marched]
        self.is_seed = task.initial[marched] > 0
        #: Each species' largest size so far.
        self.reached = self.typical * (1 if settings.hints else settings.trace)
        affordable = settings.max_work / basis.size_with(len(self.peak)) ** 2
        budget = min(settings.steps, math.ceil(affordable))
        super().__init__(model, basis, settings.points, task.t_first, monitor, budget)

    def attempt(self, window: Window) -> tuple[WindowFit | None, float]:
        rtol, most = self.settings.rtol, self.settings.window_steps
        self.reached = np.maximum(self.reached, np.abs(window.state))
        floor = self.settings.floor * np.where(self.is_seed, self.typical, self.reached)
        self.spend(window, "steps")  # even a window that breaks at once costs a step
        optimiser = self.optimiser_on(window, floor)
        for taken in range(1, most + 1):
            if taken > 1:
                self.spend(window, "steps")
            optimiser.step((taken - 1) / most)
            self.monitor.log(optimiser.linear.loss)
            if optimiser.linear.worst <= MARGIN * rtol or optimiser.is_hopeless(rtol, most - taken):
                break
        fit = self.fit_of(optimiser)
        room = (rtol / max(fit.residual, 1e-300)) ** (1 / ORDER)
        if fit.residual > rtol:
            return None, float(np.clip(0.7 * room, *SHRINKING))
        self.hidden = fit.hidden
        # A window is wide enough when it takes half of the steps that it may.
        return fit, min((room * most / 2 / taken) ** 0.5, MOST_GROWTH)

    def optimiser_on(self, window: Window, floor: np.ndarray) -> Optimiser:
        settings, age = self.settings, window.start + min(self.first_width, window.width)
        switches = settings.windows, settings.precondition
        points = Collocation(self.kinetics, window, age, self.x, floor, *switches)
        return optimiser_for(settings)(settings, points, self.basis.at(self.hidden, self.x))

    def fit_of(self, optimiser: Optimiser) -> WindowFit:
        best, points, worst = optimiser.candidate, optimiser.points, optimiser.linear.worst
        if worst <= self.settings.rtol:
            x = self.between[1::3]
            hidden = self.basis.at(best.hidden.weights, x)
            there = Candidate(replace(points, x=x), hidden, best.output_weights)
            worst = max(worst, Linearisation(there, optimiser.linear.scale).worst)
        end = best.y[-1], best.slopes[-1] / points.pace[-1]
        return WindowFit(best.output_weights, *end, worst, best.hidden.weights, points.age)


class WholeSpan(OptimisedMarch):
    """One window from each switch to the next, which is kept however well it fits."""

    def across(self, piece: Piece, state: np.ndarray) -> np.ndarray:
        window = Window(piece, 0.0, piece.length, state, np.zeros_like(state))
        optimiser, monitor = self.optimiser_on(window, self.peak), self.monitor
        count = max(int(self.settings.steps * piece.length / self.model.span), 1)
        for _ in monitor.steps(count, None, piece.length / (self.model.t_end - piece.start)):
            optimiser.step(monitor.progress)
            monitor.log(optimiser.linear.loss)
        self.keep(piece.end, state, fit := self.fit_of(optimiser))
        return fit.end_state[None]
