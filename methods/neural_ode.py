from typing import Annotated, Any, ClassVar

import casadi
import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import interpolate
from torch import Tensor, nn

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.descent import Descent
from methods.parts.learn.free_run_loss import AnchoredShooting
from methods.parts.learn.learned_model import LearnedModel
from methods.parts.learn.symbolic_model import SymbolicInputs
from methods.parts.learn.training import GuardedTraining, Phase
from methods.parts.networks import Hidden, perceptron
from problems.errors import InputError
from problems.schema.values import Conditions
from problems.tasks import LearnTask, Need

SLOPE_POINTS = 200
CALIBRATE_EVERY = 50
WARM_UP_STEPS = 50
#: An unknown moves this many times as fast as a weight, as its guess may be far off.
OFFSET_GAIN = 10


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
        # Of the unknowns it has use only for those of the start and of the noise.
        useful = {*task.species, *task.start_rules.inputs, *task.passive}
        self.fitted = [index for index, name in enumerate(task.unknowns) if name in useful]
        first = torch.tensor(_as_first_read(task)[self.fitted] / OFFSET_GAIN)
        self.offset = nn.Parameter(first) if self.fitted else None

    def constants(self) -> Tensor:
        x = torch.zeros_like(self.guesses)
        if self.offset is not None:
            x[self.fitted] = OFFSET_GAIN * self.offset
        return self._values_at(x)

    def estimates(self) -> dict[str, tuple[float, float]]:
        names, values = list(self.task.unknowns), self.constants().tolist()
        return {names[index]: (values[index], np.nan) for index in self.fitted}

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

    def symbolic_rates(self, symbols: SymbolicInputs) -> tuple[Any, Any]:
        fixed = symbols.fixed
        inputs = [(symbols.y - fixed(self.centre)) * fixed(self.inverse_range)]
        if self.varied:
            mean, spread = map(fixed, self.unit_parameters)
            inputs.append((symbols.known[self.varied] - mean) / spread)
        if self.sees_time:
            inputs.append(self.symbolic_time_input(symbols.t))
        output = symbols.through(self.network, casadi.vertcat(*inputs))
        rates = casadi.sinh(output) * fixed(self.unit_rates)
        return rates, casadi.jacobian(rates, symbols.y)

    def held_jacobian(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        return y.new_zeros(*y.shape, y.shape[-1])


class NeuralOde(Method):
    """A network is the whole right-hand side, scaled for stiffness (Kim et al. 2021).

    It is `dy/dt = sinh(network(y)) * range of y / span`; the `sinh` is ours, for rates over many
    decades. An unobserved species stays at its initial value, and `predict` refuses another value
    for what was the same in all of the data.
    """

    name = "neural-ode"
    track = "learn"
    copes_with = frozenset(Need) - {Need.OBSERVABLES, Need.LINKED_CONDITIONS, Need.STEADY_STATES}
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 10}}
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["16x2", "32x2", "32x3", "64x2"],
        "learning_rate": Between(1e-4, 1e-2),
        "slope_rate": Between(3e-3, 1e-1),
        "slope_share": Between(0.1, 0.8, log=False),
    }

    hidden: Hidden = "32x2"
    steps: PositiveInt = 3000
    #: The learning rate on free runs.
    learning_rate: PositiveFloat = 1e-3
    #: This share of the steps fits the slopes of a spline, so that the first free run is sane.
    slope_share: Annotated[float, Field(ge=0, lt=1)] = 0.4
    #: The learning rate on those slopes.
    slope_rate: PositiveFloat = 3e-2

    def declines(self, task: LearnTask) -> str | None:
        return None if (task.times > task.t_start).any() else "nothing is read after the start"

    def build(self, task: LearnTask) -> BlackBox:
        return BlackBox(task, self.hidden)

    def fit(self, task: LearnTask, monitor: Monitor) -> BlackBox:
        model = self.build(task).to(monitor.device)
        steps, count = monitor.steps(self.steps, model), int(self.slope_share * self.steps)
        t, y, known, slopes = (model.tensor(part) for part in _spline_slopes(model))
        is_learned = model.unit_rates > 0
        wanted = (slopes / model.unit_rates)[:, is_learned].asinh()

        def slope_loss(step: int) -> Tensor:
            loss = nn.functional.huber_loss(model.output(t, y, known)[:, is_learned], wanted)
            monitor.log(loss.item())
            return loss

        shooting = AnchoredShooting(model, grow_horizon=False, weights=_weights(model))
        training = GuardedTraining(shooting, monitor)
        descent = Descent(model.parameters(), count, self.slope_rate, warm_up_steps=0)
        descent.train(steps, slope_loss, monitor)
        left = self.steps - count
        descent = Descent(model.parameters(), left, self.learning_rate, warm_up_steps=WARM_UP_STEPS)
        training.run(steps, Phase(descent, CALIBRATE_EVERY))
        return model


def _as_first_read(task: LearnTask) -> np.ndarray:
    """The x that puts each unknown initial value at its reading, where it has one at the start."""
    values = task.guesses.copy()
    for index, name in enumerate(task.unknowns):
        if name in task.species:
            starts_as_stated = np.array([name not in e.conditions for e in task.experiments])
            rows = (task.times == task.t_start) & starts_as_stated[task.experiment_of_row]
            readings = task.readings[rows, task.species.index(name)]
            values[index] = readings[readings > 0].mean() if (readings > 0).any() else values[index]
    change = (values - task.guesses) / task.sizes
    return np.where(task.is_linear, change, np.log1p(change * ~task.is_linear))


def _weights(model: BlackBox) -> np.ndarray:
    """Each error over its species' range, unless the problem says what the noise is like."""
    likelihood = model.task.likelihood
    is_log = np.isin(likelihood.names, list(model.task.noise_scales))
    by_species = np.where(is_log, 2.0, model.inverse_range.cpu().numpy())
    return np.where(likelihood.is_unstated, by_species[likelihood.column], 1.0)


def _spline_slopes(model: BlackBox) -> list[np.ndarray]:
    """Times, states, parameters and rates of change, along splines through the observations."""
    task, tau, parts = model.task, model.tau.item(), []
    for experiment in (e for e in task.experiments if e.times[-1] > task.t_start):
        setup = model.under(experiment.conditions)
        stretched = np.log1p((experiment.times - task.t_start) / tau)
        end = stretched[-1]
        splines = [
            _spline(stretched / end, column, first, task.is_exact)
            for column, first in zip(experiment.observations.T, setup.initial, strict=True)
        ]
        shares = _evenly_along(splines, model.inverse_range.cpu().numpy())
        states, slopes = (np.column_stack([s(shares, order) for s in splines]) for order in (0, 1))
        x = shares * end
        known = np.tile(setup.system.parameter_values, (len(x), 1))
        rates = slopes / (end * tau * np.exp(x))[:, None]
        parts.append((task.t_start + tau * np.expm1(x), states, known, rates))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def _evenly_along(splines: list[interpolate.PPoly], scales: np.ndarray) -> np.ndarray:
    """Points from 0 to 1 that are closer where the state moves fast. Spaced by time alone, they
    would all but miss the rise of a fast species, and the fit would take that for an outlier."""
    fine = np.linspace(0, 1, 20 * SLOPE_POINTS)
    moves = np.diff([spline(fine) for spline in splines]).T * scales
    way = np.append(0, np.linalg.norm(moves, axis=1).cumsum())
    way = fine + way / (way[-1] or 1)
    return np.interp(np.linspace(0, way[-1], SLOPE_POINTS), way, fine)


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
