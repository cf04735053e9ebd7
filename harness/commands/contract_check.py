"""Checks that a method keeps its side of the contract."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from itertools import islice
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from harness.commands.loading import rebuilt
from harness.processes import in_a_worker
from harness.runs.monitor import RunMonitor
from harness.runs.run import seed_everything, weights_of
from harness.store import run_folders
from harness.tracks.track import Case
from methods.contract import DivergedError, Method, OutOfBudgetError, Surrogate
from methods.plugins import Plugin
from methods.registry import find_method, is_built_in
from problems.readers.toml import to_toml

#: The budget check ends the training after this many steps.
SHORT_BUDGET = 3


class BreachError(Exception):
    """Says what the method does wrong, and how to mend it."""


class CountingMonitor(RunMonitor):
    def __init__(self, budget: int | None = None) -> None:
        super().__init__(0, torch.device("cpu"), lambda surrogate: 0.0, lambda share: None)
        self.budget = budget
        self.asked = self.unbudgeted = 0
        self.is_in_a_step = False

    def steps(self, count: int, surrogate: Surrogate | None, share: float = 1.0) -> Iterator[int]:
        self.asked += count
        for step in islice(super().steps(count, surrogate, share), self.budget):
            self.is_in_a_step = True
            yield step
        self.is_in_a_step = False

    def log(self, loss: float) -> None:
        super().log(loss)
        self.count_work()

    def count_work(self, *_: object) -> None:
        self.unbudgeted += not self.is_in_a_step


@dataclass
class ContractCheck:
    method: Method
    case: Case
    plugins: Sequence[Plugin]

    def __post_init__(self) -> None:
        """Raises what the method raises, so that the caller can try another problem."""
        self.surrogate = self._fit(CountingMonitor())
        self._weights = weights_of(self.surrogate)  # now, as it may learn from being used
        self.predicted = self.case.track.probe(self.case, self.surrogate)

    def breaches(self) -> dict[str, str | None]:
        """For each promise, how it was broken, or None."""
        checks = {
            "shapes": self._shapes,
            "same seed, same result": self._repeats,
            "save and load": self._reloads,
            "budget respected": self._budget,
        }
        found: dict[str, str | None] = dict.fromkeys(checks)
        for promise, check in checks.items():
            try:
                check()
            except BreachError as error:
                found[promise] = str(error)
            except Exception as error:
                found[promise] = f"{type(error).__name__}: {error}"
        return found

    def _fit(self, monitor: CountingMonitor) -> Surrogate:
        with register_optimizer_step_post_hook(monitor.count_work):
            self.method.prepare(self.case.task)
            seed_everything(monitor.seed)
            return self.method.fit(self.case.task, monitor)

    def _shapes(self) -> None:
        for times in (self.case.grid, self.case.grid[-1:]):
            predicted = self.surrogate.predict(times.copy())
            wanted = (len(times), len(self.case.task.species))
            if not isinstance(predicted, np.ndarray) or predicted.shape != wanted:
                given = f"{type(predicted).__name__} of shape {tuple(np.shape(predicted))}"
                raise BreachError(f"predict gave a {given}; return a NumPy array of {wanted}.")
        if not np.isfinite(self.case.track.predictions(self.surrogate, self.case.answer)).all():
            raise BreachError("the prediction is not finite.")

    def _repeats(self) -> None:
        if not self._is_the_same(self.case.track.probe(self.case, self._fit(CountingMonitor()))):
            raise BreachError("two fits differ; seed any generator of your own from monitor.seed.")

    def _reloads(self) -> None:
        method, case = self.method, self.case
        recorded = method.name, method.model_dump(mode="json"), method.qss_species(case.task)
        # Another process has nothing that the fit left in the variables of a user's module.
        elsewhere: Callable[..., Any] = call if is_built_in(type(method)) else in_a_worker
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, run_folders.PROBLEM).write_bytes(to_toml(case.definition).encode())
            Path(folder, run_folders.WEIGHTS).write_bytes(self._weights)
            predicted = elsewhere(_probe_stored, Path(folder), *recorded, self.plugins, case)
        if not self._is_the_same(predicted):
            raise BreachError(
                "loaded, it predicts otherwise; keep all that the data or the fit decide in "
                "buffers or parameters."
            )

    def _budget(self) -> None:
        monitor = CountingMonitor(SHORT_BUDGET)
        with suppress(OutOfBudgetError, DivergedError):  # it may have nothing to show yet
            self._fit(monitor).predict(self.case.grid.copy())
        if monitor.unbudgeted:
            raise BreachError("it trains outside monitor.steps(), which therefore cannot end it.")
        if monitor.asked > (allowed := getattr(self.method, "steps", monitor.asked)):
            raise BreachError(
                f"it asks for {monitor.asked} steps, though its setting is {allowed}."
            )

    def _is_the_same(self, predicted: np.ndarray) -> bool:
        return np.array_equal(predicted, self.predicted, equal_nan=True)


def _probe_stored(
    folder: Path,
    name: str,
    settings: Mapping[str, Any],
    qss: Sequence[str],
    plugins: Sequence[Plugin],
    case: Case,
) -> np.ndarray:
    torch.set_num_threads(1)
    seed_everything(1)
    with redirect_stdout(sys.stderr):
        loaded = rebuilt(folder, find_method(name, plugins), settings, qss)
        return case.track.probe(case, loaded.surrogate)
