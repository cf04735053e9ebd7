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
from harness.environment import peak_memory_mb
from harness.monitor import Clock, RunMonitor
from harness.plan import Run
from harness.report.text import csv_text
from methods.contract import DivergedError, OutOfBudgetError, Surrogate
from problems.answer import Answer
from problems.auto_qss import reduced_solution
from problems.system import Conditions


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


def _fit_and_score(run: Run, report: Callable[[float], None], outcome: Outcome) -> None:
    """Fills `outcome` as it goes, so that a run that breaks keeps what it had."""
    case, device = run.case, torch.device(run.device)
    random.seed(run.seed)
    np.random.seed(run.seed)
    torch.manual_seed(run.seed)
    torch.zeros(1, device=device)  # CUDA starts up off the clock

    monitor = RunMonitor(run.seed, device, lambda s: _interim_error(s, case.answer), report)
    try:
        surrogate = run.method.fit(case.task, monitor)
    finally:
        seconds, cpu_seconds = histories.elapsed(monitor)
        outcome.fields |= {
            "train_seconds": seconds,
            "cpu_seconds": cpu_seconds,
            "threads": torch.get_num_threads(),
            "notes": histories.notes(monitor),
        }
        if losses := histories.loss_history(monitor):
            outcome.files[store.LOSS] = _history(["step", "loss"], losses)
    weights = {
        name: t.detach().cpu().contiguous().clone() for name, t in surrogate.state_dict().items()
    }
    outcome.files[store.WEIGHTS] = safetensors.torch.save(weights)
    outcome.fields["parameter_count"] = surrogate.parameter_count()

    clock = Clock(device)
    try:
        predicted = _predict(surrogate, case.answer)
    finally:
        outcome.fields["predict_seconds"] = clock.read()[0]

    scores = outcome.fields["scores"] = {}
    arrays = _curves(case, surrogate, predicted)
    if qss := run.method.qss_species(case.task):
        outcome.fields["qss"] = list(qss)
        arrays["reduced"] = reduced_solution(case.answer, qss)
        scores["qss_floor"] = case.answer.nrmse_major(arrays["reduced"])
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    outcome.files[store.PREDICTIONS] = buffer.getvalue()
    errors = [*histories.error_history(monitor), (seconds, case.answer.nrmse_major(predicted))]
    outcome.files[store.ERRORS] = _history(["seconds", "nrmse_major"], errors)
    _require_finite(predicted, case.answer, "the prediction")

    scores |= metrics.scores(case.answer, predicted)
    rmse = case.answer.species_rmse(predicted).tolist()
    outcome.fields["species_rmse"] = dict(zip(case.task.species, rmse, strict=True))
    if case.unseen_answer:
        unseen = _predict(surrogate, case.unseen_answer, case.unseen_conditions)
        _require_finite(unseen, case.unseen_answer, "the prediction from unseen conditions")
        scores["nrmse_unseen"] = case.unseen_answer.nrmse_major(unseen)


def _predict(
    surrogate: Surrogate, answer: Answer, conditions: Conditions | None = None
) -> np.ndarray:
    predicted = np.asarray(surrogate.predict(answer.times.copy(), conditions), dtype=np.float64)
    if predicted.shape != answer.states.shape:
        raise ValueError(f"predict gave shape {predicted.shape}, not {answer.states.shape}")
    return predicted


def _interim_error(surrogate: Surrogate, answer: Answer) -> float:
    try:
        return answer.nrmse_major(_predict(surrogate, answer))
    except (DivergedError, OutOfBudgetError):  # a half-trained model may blow up and still recover
        return np.inf


def _require_finite(predicted: np.ndarray, answer: Answer, what: str) -> None:
    for row, column in np.argwhere(~np.isfinite(predicted))[:1]:
        name, time = answer.model.species[column], answer.times[row]
        raise DivergedError(f"{what} of {name} is not finite at t = {time:.6g}")


def _history(header: list[str], rows: list[tuple[Any, float]]) -> bytes:
    return csv_text(header, [[float(f"{value:.6g}") for value in row] for row in rows]).encode()


def _curves(case: Case, surrogate: Surrogate, predicted: np.ndarray) -> dict[str, Any]:
    answer = case.answer
    arrays: dict[str, Any] = {
        "times": answer.times,
        "predicted": predicted,
        "reference": answer.states,
    }
    learned = surrogate.learned_parameters(answer.times.copy(), predicted.copy())
    if names := [name for name in case.true_parameters if name in learned]:
        arrays |= {
            "parameter_names": np.array(names),
            "learned_parameters": np.column_stack([learned[name] for name in names]),
            "true_parameters": np.column_stack([case.true_parameters[name] for name in names]),
        }
    return arrays
