"""What a method is, what it returns, and what the harness gives it while it trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict

from problems.schema.definition import TrackName
from problems.schema.values import Conditions
from problems.tasks import Need

#: Settings by the name of the profile that sets them.
Profiles = Mapping[str, Mapping[str, Any]]


class Between(NamedTuple):
    """A range of a setting. Two integers give integers."""

    low: float
    high: float
    log: bool = True


#: By the name of a setting: its range, or a list of its values.
SearchSpace = Mapping[str, Between | Sequence[Any]]


class DivergedError(ArithmeticError):
    """The numerics broke down. It is a result, and the message is its reason."""


class OutOfBudgetError(Exception):
    """The work cap came before there was any prediction. The run's status is `timeout`."""


class Surrogate(torch.nn.Module, ABC):
    """An approximate solution. Its parameters and buffers are all that is stored of it."""

    @abstractmethod
    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        """Every species at increasing `times`, with shape (times, species).

        For a method that copes with steady states, the last time may be infinite.
        """

    def require_honoured(self, conditions: Conditions) -> None:
        """Raise `InputError` if `predict` would ignore one of the conditions that a user sets."""

    def learned_parameters(self, times: np.ndarray, states: np.ndarray) -> dict[str, np.ndarray]:
        """On the learn track, each withheld parameter along a trajectory."""
        return {}

    def estimates(self) -> dict[str, tuple[float, float]]:
        """On the learn track, each fitted constant and its standard error (NaN if unknown)."""
        return {}

    def kept_species(self) -> Sequence[str]:
        """Of a reduced mechanism, which the harness then writes into the run's folder."""
        return ()

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def load(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Take stored weights. Their sizes may depend on the fit, and so are taken too."""
        for name, tensor in [*self.named_parameters(), *self.named_buffers()]:
            if name in weights:
                tensor.data = tensor.new_empty(weights[name].shape)
        self.load_state_dict(weights)


class Monitor(Protocol):
    """The harness's side of a run. Torch and NumPy are seeded before `fit` is called."""

    #: The run's seed. Torch and NumPy are seeded with it already.
    seed: int
    #: Where to compute.
    device: torch.device

    @property
    def progress(self) -> float:
        """The share done of the current `steps` loop: by its steps or its time, whichever leads.

        It is exactly step / count while the budget does not bind. Schedules follow it.
        """

    @property
    def steps_behind(self) -> float:
        """The same in steps: `progress` is (step + steps_behind) / count."""

    def steps(self, count: int, surrogate: Surrogate | None, share: float = 1.0) -> Iterator[int]:
        """The training loop, which ends early when the budget does.

        Now and then it scores `surrogate`, off the clock and not on the test. Pass None while
        there is nothing to score. The loop may take this `share` of the time that is left.
        """

    def log(self, loss: float) -> None:
        """Record the loss of the current step."""

    def note(self, name: str, text: str) -> None:
        """Say something about the run in its table row, such as the integrator that it used."""

    def stopped(self, reason: str) -> None:
        """Say why the training ended early. The run is still scored."""


class Method(BaseModel, ABC):
    """Its fields are its settings; their defaults are the standard profile."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    #: What commands and tables call it.
    name: ClassVar[str]
    #: `solve`, `learn`, `emulate` or `step`. It decides what `task` holds.
    track: ClassVar[TrackName]
    #: An ordinary solver. It is shown and not ranked, as its error is what its tolerance asks.
    is_baseline: ClassVar[bool] = False
    #: Whether it copes with jumps in the state. If not, it skips a problem that has `events`.
    honours_events: ClassVar[bool] = False
    #: For a method that computes with NumPy, whatever the device.
    cpu_only: ClassVar[bool] = False
    #: On `emulate` and `step`: whether it needs the examples, and so must pay for them.
    uses_examples: ClassVar[bool] = True
    #: On `learn`: the `problems.tasks.Need`s that it handles. It skips a task that has others.
    copes_with: ClassVar[frozenset[Need]] = frozenset()
    #: Files that it reads, from the folder of its own. An edit to one outdates its runs.
    data_files: ClassVar[Sequence[str]] = ()
    #: Settings that differ under the `smoke` and `paper` profiles.
    profiles: ClassVar[Profiles] = {}
    #: What `tune` may try: for each setting, a `Between` or a list, which holds its default.
    search_space: ClassVar[SearchSpace] = {}

    def check(self, task: Any) -> None:
        """Raise `InputError` if a setting does not fit the task. Called before any run starts."""
        self.qss_species(task)

    def uses_hints(self, task: Any) -> bool:
        """Whether its result may depend on what a classical solve found for the solve track."""
        return self.track == "solve" and task.has_hints

    def wants_auto_qss(self, listed: Sequence[str]) -> bool:
        """Whether its task needs the automatic choice, given the problem's own QSS species."""
        return False

    def qss_species(self, task: Any) -> tuple[str, ...]:
        """The species that it holds at steady state. The harness shows what that alone costs."""
        return ()

    def declines(self, task: Any) -> str | None:
        """The reason why this method does not apply to the task, if it does not."""
        return None

    def prepare(self, task: Any) -> None:
        """Called before the clock starts, for what depends only on the equations.

        Generating machine code belongs here, as it is off the yardstick's clock too. Whatever
        learns from data, or solves the problem, belongs in `fit`.
        """

    @abstractmethod
    def build(self, task: Any) -> Surrogate:
        """The untrained surrogate. Stored weights are loaded into one of these."""

    def fit(self, task: Any, monitor: Monitor) -> Surrogate:
        """Train the surrogate, and return it."""
        return self.build(task).to(monitor.device)
