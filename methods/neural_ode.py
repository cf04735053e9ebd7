from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from scipy import interpolate
from torch import Tensor, nn

from methods.contract import Method, Monitor, Profiles
from methods.parts.descent import Descent
from methods.parts.learning.free_run_loss import AnchoredShooting
from methods.parts.learning.learned_model import LearnedModel
from methods.parts.learning.training import GuardedTraining, Phase
from methods.parts.networks import Hidden, perceptron
from problems.errors import InputError
from problems.schema.values import Conditions
from problems.tasks import LearnTask

#: This share of the steps fits the slopes of a spline, so that the first free run is a sane one.
SLOPE_SHARE, SLOPE_RATE = 0.4, 1e-2
SLOPE_POINTS = 200
CALIBRATE_EVERY = 50
WARM_UP_STEPS = 50


class BlackBox(LearnedModel):
    """dy/dt = sinh(network(y)) * range of y / span, for the observed species.

    The scaling is that of Kim et al. The sinh lets it span the decades of a stiff system's rates.
    """

    unit_rates: Tensor
    centre: Tensor
    inverse_range: Tensor
    unit_parameters: Tensor

    def __init__(self, task: LearnTask, hidden: str) -> None:
        super().__init__(task)
        setups = [task.under(experiment.conditions) for experiment in task.experiments]
        values = np.array([*(setup.initial for setup in setups), *task.readings])
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_learned = task.is_observed & (task.weights > 0)
        inverse_range = np.divide(2, high - low, out=np.zeros_like(low), where=high > low)
        # Parameters that differ between experiments, such as a temperature, are inputs too.
        known = np.array([setup.system.parameter_values for setup in setups])
        self.varied = np.flatnonzero(np.ptp(known, axis=0)).tolist()
        buffers = {
            "unit_rates": is_learned * (high - low) / task.span,
            "centre": (low + high) / 2,
            "inverse_range": inverse_range,
            "unit_parameters": np.stack([known.mean(axis=0), known.std(axis=0)])[:, self.varied],
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, torch.tensor(buffer))
        self.sees_state = True
        self.sees_time = task.system.depends_on_time or any(
            unknown.depends_on == "time" for unknown in task.unknowns.values()
        )
        inputs = len(low) + len(self.varied) + self.sees_time
        self.network = perceptron(inputs, hidden, len(low), nn.Tanh).double()

    def require_honoured(self, conditions: Conditions) -> None:
        """The network knows nothing of what was the same throughout its data."""
        task = self.task
        task.require_settable(conditions)
        asked, seen = task.under(conditions), task.under(task.experiments[0].conditions)
        values, usual = asked.system.parameter_values, seen.system.parameter_values
        t, y = task.experiments[0].times, np.tile(task.peak, (len(task.experiments[0].times), 1))
        ignored = [
            task.species[index]
            for index in np.flatnonzero(asked.initial != seen.initial)
            if not self.inverse_range[index]
        ]
        for index in np.setdiff1d(np.flatnonzero(values != usual), self.varied):
            changed = np.where(np.arange(len(usual)) == index, values, usual)
            # One that only sets initial values, as an equivalence ratio does, acts through them.
            is_in_rates = (task.system.rhs(t, y, changed) != task.system.rhs(t, y, usual)).any()
            name = task.system.parameter_names[index]
            if is_in_rates or name not in task.start_rules.inputs:
                ignored.append(name)
        if ignored:
            raise InputError(
                f"{ignored[0]} had one value in all of the data, so this network cannot tell what "
                "another would do. Give it that value, add experiments, or use hybrid-node."
            )

    def output(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        inputs = [(y - self.centre) * self.inverse_range]
        if self.varied:
            mean, spread = self.unit_parameters
            inputs.append(((known[..., self.varied] - mean) / spread).expand(*y.shape[:-1], -1))
        if self.sees_time:
            inputs.append(self.time_input(t, y))
        return self.network(torch.cat(inputs, dim=-1))

    def rates(self, t: Tensor, y: Tensor, seen: Tensor, known: Tensor) -> Tensor:
        return self.output(t, seen, known).sinh() * self.unit_rates

    def held_jacobian(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        return y.new_zeros(*y.shape, y.shape[-1])


class NeuralOde(Method):
    """A network is the whole right-hand side, scaled for stiffness (Kim et al. 2021)."""

    name = "neural-ode"
    track = "learn"
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 10}}

    hidden: Hidden = "32x2"
    steps: PositiveInt = 3000
    learning_rate: PositiveFloat = 1e-3

    def build(self, task: LearnTask) -> BlackBox:
        return BlackBox(task, self.hidden)

    def fit(self, task: LearnTask, monitor: Monitor) -> BlackBox:
        model = self.build(task).to(monitor.device)
        steps, count = monitor.steps(self.steps, model), int(SLOPE_SHARE * self.steps)
        t, y, known, slopes = (model.tensor(part) for part in _spline_slopes(model))
        is_learned = model.unit_rates > 0
        wanted = (slopes / model.unit_rates)[:, is_learned].asinh()

        def slope_loss(step: int) -> Tensor:
            loss = nn.functional.huber_loss(model.output(t, y, known)[:, is_learned], wanted)
            monitor.log(loss.item())
            return loss

        descent = Descent(model.parameters(), count, SLOPE_RATE, warm_up_steps=0)
        descent.train(steps, slope_loss, monitor)
        left = self.steps - count
        descent = Descent(model.parameters(), left, self.learning_rate, warm_up_steps=WARM_UP_STEPS)
        training = GuardedTraining(AnchoredShooting(model, grow_horizon=False), monitor, self.steps)
        training.run(steps, Phase(descent, CALIBRATE_EVERY))
        return model


def _spline_slopes(model: BlackBox) -> list[np.ndarray]:
    """Times, states, parameters and rates of change, along splines through the observations."""
    task, tau, parts = model.task, model.tau.item(), []
    for experiment in task.experiments:
        setup, stretched = (
            task.under(experiment.conditions),
            np.log1p((experiment.times - task.t_start) / tau),
        )
        x = np.linspace(0, stretched[-1], SLOPE_POINTS)
        splines = [
            _spline(stretched / x[-1], column, first, task.is_exact)
            for column, first in zip(experiment.observations.T, setup.initial, strict=True)
        ]
        states, slopes = (
            np.column_stack([s(x / x[-1], order) for s in splines]) for order in (0, 1)
        )
        known = np.tile(setup.system.parameter_values, (len(x), 1))
        rates = slopes / (x[-1] * tau * np.exp(x))[:, None]
        parts.append((task.t_start + tau * np.expm1(x), states, known, rates))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def _spline(x: np.ndarray, readings: np.ndarray, first: float, is_exact: bool) -> interpolate.PPoly:
    later = ~np.isnan(readings) & (x > 0)
    knots, knot = np.unique(np.append(0, x[later]), return_inverse=True)
    means = np.bincount(knot, np.append(first, readings[later])) / np.bincount(knot)
    if len(knots) == 1:
        return interpolate.PchipInterpolator([0, 1], [first, first])
    if is_exact or len(knots) < 5:
        return interpolate.PchipInterpolator(knots, means)
    # Noise is averaged over a few readings per piece; the initial value is exact.
    pieces = min(max(round(len(knots) ** 0.5), 2), 30)
    inner = np.quantile(knots, np.linspace(0, 1, pieces + 1))
    weights = np.append(100, np.ones(len(knots) - 1))
    padded = np.pad(inner, 3, mode="edge")
    return interpolate.make_lsq_spline(knots, means, padded, w=weights)
