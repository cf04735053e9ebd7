from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt

from methods.contract import Between, DivergedError, Method, Monitor, Profiles, SearchSpace
from methods.parts.learn.constants.uncertainty import uncertainty_at
from methods.parts.learn.constants_fit import BudgetSpentError, ConstantsFit
from methods.parts.learn.crnn.balances import Balances
from methods.parts.learn.crnn.fits import Fit
from methods.parts.learn.crnn.misfit import NetworkMisfit, rtol_for
from methods.parts.learn.crnn.network import Network
from methods.parts.learn.crnn.search import NetworkSearch
from methods.parts.learn.simulator import RTOL, tolerances
from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.solvers.batches import generate_solver
from problems.tasks import LearnTask, Need

#: The steps to choose from grow with the fifth power of the species.
MOST_SPECIES = 40
#: Whether each search is a wide one. The last is made only if the one before changed the network.
SEARCHES = (False, True, True)
#: So many of a search's best networks start the next.
HANDED_ON = 8


class CompletedMechanism(FittedMechanism):
    """Its values are the task's unknowns, and then the weights of the added steps."""

    def __init__(self, task: LearnTask, network: Network) -> None:
        super().__init__(network.added_to(task, RTOL))
        self.network, self.unknowns = network, list(task.unknowns)

    @property
    def steps(self) -> np.ndarray:
        return self._by_step(self.values)

    def estimates(self) -> dict[str, tuple[float, float]]:
        fitted = super().estimates()
        found = {name: fitted[name] for name in self.unknowns}
        for step, errors in zip(self.steps, self._by_step(self.std_errors), strict=True):
            k = self.network.constant(step)
            error = k * errors[0] if self.network.is_mass_action(step) else np.nan
            found[f"k of {self.network.label(step)}"] = k, error
        return found

    def parameter_count(self) -> int:
        return len(self.unknowns) + int(np.count_nonzero(self.steps))

    def _by_step(self, numbers: torch.Tensor) -> np.ndarray:
        count, shape = len(self.unknowns), self.network.shape
        is_active = self.network.is_active(self.values[count:].numpy().reshape(shape))
        return numbers[count:].numpy().reshape(shape)[is_active]


class Crnn(Method):
    """Learns the missing reactions as mass-action steps, and names them (Ji and Deng 2021).

    A step whose orders are not those of its equation is printed with a `rate`. Steps are named by
    their effect, so `2 A -> 2 B` is `2 A -> A + B` with twice the constant. A known parameter that
    differs between experiments may enter a rate: as `exp(-E / T)` if it is named `T`, `temp` or
    `temperature`, and otherwise as a power.

    Every unknown is a constant here, and its standard error takes the structure as right. With
    priors or Laplace noise, steps are chosen by weighted squares, and then fitted as
    `least-squares` does.
    """

    name = "crnn"
    track = "learn"
    cpu_only = True
    honours_events = True
    copes_with = frozenset(Need)
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 20, "reactions": 1}}
    search_space: ClassVar[SearchSpace] = {"reactions": Between(1, 12, log=False)}

    #: The most reactions that it adds.
    reactions: Annotated[int, Field(ge=1, le=30)] = 6
    #: The most batches of trajectories. The search usually ends after a tenth of them.
    steps: PositiveInt = 6000

    def declines(self, task: LearnTask) -> str | None:
        if not task.is_incomplete:
            return "no reaction is missing"
        if task.temperature:
            return "it learns no heats of reaction, and the temperature is a species"
        if len(task.species) > MOST_SPECIES:
            return f"it searches among up to {MOST_SPECIES} species"
        return None

    def prepare(self, task: LearnTask) -> None:
        extended = Network(task, self.reactions).added_to(task, rtol_for(task))
        generate_solver(extended, *tolerances(task, rtol_for(task)))

    def build(self, task: LearnTask) -> CompletedMechanism:
        return CompletedMechanism(task, Network(task, self.reactions))

    def fit(self, task: LearnTask, monitor: Monitor) -> CompletedMechanism:
        model = self.build(task)
        misfit = NetworkMisfit(task, model.network, monitor.steps(self.steps, model))
        try:
            with np.errstate(all="ignore"):  # many candidates blow up
                _search(model, misfit, monitor)
        except BudgetSpentError:
            monitor.stopped("its budget of steps ended the search")
        monitor.note("reactions", " ".join(map(model.network.entry, model.steps)) or "none found")
        return model


def _search(model: CompletedMechanism, misfit: NetworkMisfit, monitor: Monitor) -> None:
    task = misfit.task
    starts = [Fit.of(misfit, np.zeros(len(task.unknowns)))]
    if Need.STEADY_STATES not in task.needs and not task.events:
        starts += Balances(misfit).starts()
    for is_wide in SEARCHES:
        search = NetworkSearch(misfit, is_wide)
        for best in search.run(starts):
            model.values = torch.tensor(model.task.values_at(best.x))
            monitor.log(misfit.variance(best.misfit))
        if not search.found:
            raise DivergedError("the model cannot be solved near the guesses; guess closer")
        is_settled = is_wide and search.structure(best) == search.structure(starts[0])
        if not task.is_exact:
            best = replace(best, x=misfit.weigh_by_noise(best.x))
            model.values = torch.tensor(model.task.values_at(best.x))
        starts = [best, *search.ranked[1:HANDED_ON]]
        if is_settled:
            break
    if rivals := search.rivals():
        monitor.note("the data also allow", " or ".join(rivals))
    with suppress(BudgetSpentError):
        if (task.priors or task.laplace_columns) and best.is_free.any():
            _refit(model, best.is_free, misfit.tries)
        else:
            sizes = np.where(model.task.is_linear, model.task.sizes, model.values.numpy())
            model.std_errors = torch.tensor(sizes * best.standard_errors(misfit))


def _refit(model: CompletedMechanism, is_free: np.ndarray, tries: Iterator[int]) -> None:
    """The search goes by sums of squares, which priors and Laplace noise are not."""
    values = dict(zip(model.task.unknowns, model.values.tolist(), strict=True))
    unknowns = {
        name: unknown.model_copy(update={"guess": values[name]})
        for name, unknown in compress(model.task.unknowns.items(), is_free)
    }
    fit = ConstantsFit(replace(model.task.under(values), unknowns=unknowns), tries)
    x = fit.descend(fit.best)
    x = fit.misfit().completed(x)[0]
    model.values[is_free] = torch.tensor(fit.task.values_at(x))
    model.std_errors[is_free] = torch.tensor(uncertainty_at(fit.misfit(), x).std_errors)
