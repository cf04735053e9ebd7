from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from methods.contract import DivergedError, Method, Monitor, OutOfBudgetError, Surrogate
from methods.parts.pinn.random_features import Features, Fit, WindowFitter
from problems.errors import InputError
from problems.schema.values import Conditions
from problems.solvers.pieces import interior, smooth_pieces
from problems.tasks import SolveTask

#: The residual grows about as this power of a window's width.
ORDER = 6
MOST_GROWTH, MOST_SHRINKING = 8.0, 0.05


class Windows(Surrogate):
    """One small network per window of time; all share the hidden layer."""

    hidden: Tensor
    edges: Tensor
    first_states: Tensor
    output_weights: Tensor

    def __init__(self, **arrays: np.ndarray) -> None:
        super().__init__()
        for name in ("hidden", "edges", "first_states", "output_weights"):
            self.register_buffer(name, torch.from_numpy(arrays.get(name, np.empty(0))))

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        if conditions:
            raise InputError("a PINN holds one trajectory; train it again for other conditions.")
        edges = self.edges.numpy()
        window = (np.searchsorted(edges, times, side="right") - 1).clip(0, len(edges) - 2)
        x = 2 * (times - edges[window]) / np.diff(edges)[window] - 1
        values = Features(*self.hidden.numpy()).values(x)
        change = np.einsum("tf,tfs->ts", values, self.output_weights.numpy()[window])
        return self.first_states.numpy()[window] + change

    def parameter_count(self) -> int:
        return self.output_weights.numel()


class ElmPinn(Method):
    """Random features on adaptive time windows, fitted by Gauss-Newton on the full system.

    After X-TFC (De Florio et al. 2022) and RPNN (Fabiani et al.). It calls no ODE solver.
    """

    name = "elm-pinn"
    track = "solve"
    cpu_only = True

    units: Annotated[int, Field(ge=2, le=14)] = 10
    points: Annotated[int, Field(le=200)] = 14
    rtol: Annotated[float, Field(ge=1e-13, lt=1)] = 1e-7
    #: The share of its typical size below which a species' tolerance is absolute.
    floor: PositiveFloat = 1e-6
    max_windows: PositiveInt = 20_000

    @model_validator(mode="after")
    def _more_points_than_weights(self) -> Self:
        if self.points < self.units + 2:
            raise ValueError(f"points must be at least units + 2, which is {self.units + 2}.")
        return self

    def build(self, task: SolveTask) -> Surrogate:
        return Windows()

    def fit(self, task: SolveTask, monitor: Monitor) -> Surrogate:
        features = Features.draw(self.units, np.random.default_rng(monitor.seed))
        fitter = WindowFitter(task.system, features, self.points, self.floor * task.typical_size)
        edges, states, weights = [task.t_start], [task.initial], []
        with np.errstate(all="ignore"):  # a window that is too wide may overflow
            for end, fit in self._windows(task, fitter, monitor.steps(self.max_windows, None)):
                monitor.log(fit.residual**2)
                edges.append(end)
                states.append(fit.end_state)
                weights.append(fit.output_weights)
        return Windows(
            hidden=np.stack([features.weights, features.biases]),
            edges=np.array(edges),
            first_states=np.array(states[:-1]),
            output_weights=np.array(weights),
        )

    def _windows(
        self, task: SolveTask, fitter: WindowFitter, tries: Iterator[int]
    ) -> Iterator[tuple[float, Fit]]:
        """Each window is as wide as the residual between its collocation points allows."""
        widest = task.step_bound * 2 / np.diff(fitter.x).max()
        state, rate = task.initial, np.zeros_like(task.initial)
        wanted = task.t_first - task.t_start
        for now, end in smooth_pieces(task, task.t_end):
            while now < end:
                width = min(wanted, widest)
                stop = end if now + 1.1 * width >= end else now + width
                if stop - now < 100 * np.spacing(now):
                    raise DivergedError(f"no window at t = {now:.6g} has a small residual")
                if next(tries, None) is None:
                    raise OutOfBudgetError(f"its budget of windows ended at t = {now:.6g}")
                try:
                    fit = fitter.fit(now, interior(now, stop)[1] - now, state, rate, self.rtol)
                except np.linalg.LinAlgError:
                    fit = None
                if fit is None or not np.isfinite(fit.residual):
                    wanted = (stop - now) / 4
                    continue
                change = 0.8 * (self.rtol / max(fit.residual, 1e-300)) ** (1 / ORDER)
                wanted = (stop - now) * min(max(change, MOST_SHRINKING), MOST_GROWTH)
                if fit.residual <= self.rtol:
                    now, state, rate = stop, fit.end_state, fit.end_rate
                    yield now, fit
