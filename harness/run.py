"""Carries out one run: fit, predict, score. Whatever happens, the result is an `Outcome`."""

import io
import random
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.torch
import torch

from harness import metrics, store
from harness import monitor as histories
from harness.case import Case
from harness.execution.environment import peak_memory_mb
from harness.monitor import Clock, RunMonitor
from harness.predictions import curves, predictions
from harness.report.text import csv_text
from harness.speed import Race
from methods.contract import DivergedError, Method, OutOfBudgetError, Surrogate
from methods.parts.emulator import Emulator
from problems.answer import Answer
from problems.qssa.floor import reduced_solution
from problems.tasks import EmulateTask


@dataclass(frozen=True)
class Run:
    """All that a worker needs."""

    case: Case
    method: Method
    profile: str
    seed: int
    device: str
    max_seconds: float | None = None


@dataclass
class Outcome:
    #: The fields of the record that only the run can fill.
    fields: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)


def execute(run: Run, report: Callable[[float], None] = lambda share: None) -> Outcome:
    outcome = Outcome({"status": "ok"})
    try:
        if reason := run.method.declines(run.case.task):
            return Outcome({"status": "skipped", "reason": reason})
        _fit_and_score(run, report, outcome)
    except DivergedError as error:
        outcome.fields |= {"status": "diverged", "reason": str(error)}
    except OutOfBudgetError as error:
        outcome.fields |= {"status": "timeout", "reason": str(error)}
    except Exception as error:
        outcome.fields |= {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
        outcome.files[store.TRACEBACK] = traceback.format_exc().encode()
    outcome.fields["peak_memory_mb"] = round(peak_memory_mb(), 1)
    return outcome


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def weights_of(surrogate: Surrogate) -> bytes:
    weights = surrogate.state_dict().items()
    return safetensors.torch.save({n: t.detach().cpu().contiguous().clone() for n, t in weights})


def _fit(run: Run, report: Callable[[float], None], outcome: Outcome) -> tuple[Surrogate, list]:
    """The surrogate and its errors over time."""
    device = torch.device(run.device)
    seed_everything(run.seed)
    torch.zeros(1, device=device)  # CUDA starts up off the clock

    monitor = RunMonitor(
        run.seed, device, lambda s: _interim_error(s, run.case.answer), report, run.max_seconds
    )
    try:
        surrogate = run.method.fit(run.case.task, monitor)
    finally:
        seconds, cpu_seconds = histories.elapsed(monitor)
        outcome.fields |= histories.remarks(monitor) | {
            "train_seconds": seconds,
            "cpu_seconds": cpu_seconds,
            "threads": torch.get_num_threads(),
        }
        if losses := histories.loss_history(monitor):
            outcome.files[store.LOSS] = _history(["step", "loss"], losses)
    outcome.files[store.WEIGHTS] = weights_of(surrogate)
    outcome.fields["parameter_count"] = surrogate.parameter_count()
    if rows := [[name, *pair] for name, pair in surrogate.estimates().items()]:
        outcome.files[store.PARAMETERS] = csv_text(["name", "value", "std_error"], rows).encode()
    return surrogate, histories.error_history(monitor)


def _fit_and_score(run: Run, report: Callable[[float], None], outcome: Outcome) -> None:
    """Fills `outcome` as it goes, so that a run that breaks keeps what it had."""
    case, answer = run.case, run.case.answer
    surrogate, errors = _fit(run, report, outcome)
    clock = Clock(torch.device(run.device))
    try:
        predicted = predictions(surrogate, answer)
    finally:
        outcome.fields["predict_seconds"] = clock.read()[0]

    scores = outcome.fields["scores"] = {}
    arrays = curves(case, surrogate, predicted)
    if qss := run.method.qss_species(case.task):
        outcome.fields["qss"] = list(qss)
        arrays["reduced"] = reduced_solution(answer, qss)
        scores["qss_floor"] = answer.nrmse_major(arrays["reduced"])
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    outcome.files[store.PREDICTIONS] = buffer.getvalue()
    errors.append((outcome.fields["train_seconds"], answer.nrmse_major(predicted)))
    outcome.files[store.ERRORS] = _history(["seconds", "nrmse_major"], errors)
    _require_finite(predicted, answer, "the prediction")

    scores |= metrics.scores(answer, predicted)
    rmse = zip(case.task.species, answer.species_rmse(predicted), answer.scored, strict=True)
    outcome.fields["species_rmse"] = {name: float(value) for name, value, counts in rmse if counts}
    if case.is_measured:
        scores["sum_of_squares"] = metrics.sum_of_squares(answer, predicted)
    if isinstance(case.task, EmulateTask):
        assert case.unseen is not None
        if not isinstance(surrogate, Emulator):
            raise TypeError("on the emulate track, a surrogate must subclass Emulator")
        scores |= metrics.emulation_scores(answer, predicted)
        scores["nrmse_outside"] = _interim_error(surrogate, case.unseen)
        data_seconds = (
            case.task.train.seconds + case.task.validation.seconds
        ) * run.method.uses_examples
        race = Race(case, run.profile == "smoke", lambda: report(1.0))
        investment = data_seconds + outcome.fields["train_seconds"]
        scores |= {"data_seconds": data_seconds} | race.scores(surrogate, investment)
    elif case.unseen:
        unseen = predictions(surrogate, case.unseen)
        _require_finite(unseen, case.unseen, "the prediction from unseen conditions")
        scores["nrmse_unseen"] = case.unseen.nrmse_major(unseen)


def _interim_error(surrogate: Surrogate, answer: Answer) -> float:
    try:
        return answer.nrmse_major(predictions(surrogate, answer))
    except (DivergedError, OutOfBudgetError):  # a half-trained model may blow up and still recover
        return np.inf


def _require_finite(predicted: np.ndarray, answer: Answer, what: str) -> None:
    for row, column in np.argwhere(~np.isfinite(predicted))[:1]:
        name, time = answer.model.species[column], answer.times[row]
        raise DivergedError(f"{what} of {name} is not finite at t = {time:.6g}")


def _history(header: list[str], rows: list[tuple[Any, float]]) -> bytes:
    return csv_text(header, [[float(f"{value:.6g}") for value in row] for row in rows]).encode()
