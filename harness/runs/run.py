"""Carries out one run: fit, predict, score. Whatever happens, the result is an `Outcome`."""

import io
import json
import os
import random
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.torch
import torch

from harness.processes import seconds_in_queue
from harness.race.stopwatch import Stopwatch
from harness.runs import monitor as histories
from harness.runs.environment import peak_memory_mb
from harness.runs.monitor import Clock, RunMonitor
from harness.store import run_folders
from harness.text import csv_text
from harness.tracks import metrics
from harness.tracks.track import Case, FinishedFit, NotFiniteError, require_finite
from methods.contract import DivergedError, Method, OutOfBudgetError, Surrogate
from methods.registry import is_built_in
from problems.exports.skeleton import skeleton_file
from problems.qssa.floor import reduced_solution

#: In seconds.
NOTABLE_PREPARATION = 0.1


@dataclass(frozen=True)
class Run:
    """All that a worker needs."""

    case: Case
    method: Method
    profile: str
    seed: int
    device: str
    max_seconds: float | None = None
    #: A trial of `tune`: its case is for validation, and its one score is `validation_error`.
    is_trial: bool = False


@dataclass
class Outcome:
    #: The fields of the record that only the run can fill.
    fields: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)
    #: The life of its process, even one that died, without any wait in a cluster's queue.
    seconds: float = 0.0


def execute(run: Run, report: Callable[[float], None] = lambda share: None) -> Outcome:
    outcome = Outcome({"status": "ok"})
    try:
        clock = Clock(torch.device("cpu"))
        if reason := run.case.track.declines(run.method, run.case.task):
            return Outcome({"status": "skipped", "reason": reason})
        run.method.prepare(run.case.task)
        # Shown for a plug-in, which could otherwise train in there unseen.
        if (seconds := clock.read()[0]) > NOTABLE_PREPARATION and not is_built_in(type(run.method)):
            outcome.fields["notes"] = {"prepared off the clock": f"{seconds:.1f} s"}
        (_fit_and_validate if run.is_trial else _fit_and_score)(run, report, outcome)
    except (DivergedError, NotFiniteError) as error:
        outcome.fields |= {"status": "diverged", "reason": str(error)}
    except OutOfBudgetError as error:
        outcome.fields |= {"status": "timeout", "reason": str(error)}
    except Exception as error:
        outcome.fields |= {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
        outcome.files[run_folders.TRACEBACK] = traceback.format_exc().encode()
    outcome.fields["peak_memory_mb"] = round(peak_memory_mb(), 1)
    return outcome


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def weights_of(surrogate: Surrogate) -> bytes:
    weights = surrogate.state_dict().items()
    return safetensors.torch.save({n: t.detach().cpu().contiguous().clone() for n, t in weights})


def estimates_file(surrogate: Surrogate) -> dict[str, bytes]:
    rows = [[name, *pair] for name, pair in surrogate.estimates().items()]
    text = csv_text(["name", "value", "std_error"], rows)
    return {run_folders.PARAMETERS: text.encode()} if rows else {}


def _fit(run: Run, report: Callable[[float], None], outcome: Outcome) -> tuple[Surrogate, list]:
    """The surrogate and its errors over time."""
    device = torch.device(run.device)
    seed_everything(run.seed)
    torch.zeros(1, device=device)  # CUDA starts up off the clock

    monitor = RunMonitor(
        run.seed, device, lambda s: _interim_error(s, run.case), report, run.max_seconds
    )
    try:
        surrogate = run.method.fit(run.case.task, monitor)
    finally:
        seconds, cpu_seconds = histories.elapsed(monitor)
        by_harness = outcome.fields.get("notes", {})
        outcome.fields |= histories.remarks(monitor) | {
            "train_seconds": seconds,
            "cpu_seconds": cpu_seconds,
            "threads": torch.get_num_threads(),
        }
        outcome.fields["notes"] = {**run.case.notes, **outcome.fields["notes"], **by_harness}
        if losses := histories.loss_history(monitor):
            outcome.files[run_folders.LOSS] = _history(["step", "loss"], losses)
    outcome.files[run_folders.WEIGHTS] = weights_of(surrogate)
    outcome.fields["parameter_count"] = surrogate.parameter_count()
    outcome.files |= estimates_file(surrogate)
    if kept := surrogate.kept_species():
        name, text = skeleton_file(run.case.definition, kept)
        outcome.files[name] = text.encode()
    return surrogate, histories.error_history(monitor)


def _fit_and_validate(run: Run, report: Callable[[float], None], outcome: Outcome) -> None:
    surrogate, _ = _fit(run, report, outcome)
    error = run.case.track.validation_error(run.case, surrogate, lambda: report(1.0))
    outcome.fields["scores"] = {"validation_error": error}


def _fit_and_score(run: Run, report: Callable[[float], None], outcome: Outcome) -> None:
    """Fills `outcome` as it goes, so that a run that breaks keeps what it had."""
    case, answer = run.case, run.case.answer
    queued = seconds_in_queue(os.getpid())
    surrogate, errors = _fit(run, report, outcome)
    queued = seconds_in_queue(os.getpid()) - queued
    clock = Clock(torch.device(run.device))
    try:
        predicted = case.track.predictions(surrogate, answer)
    finally:
        outcome.fields["predict_seconds"] = clock.read()[0]

    scores = outcome.fields["scores"] = {}
    arrays = case.track.curves(case, surrogate, predicted)
    if qss := run.method.qss_species(case.task):
        outcome.fields["qss"] = list(qss)
        arrays["reduced"] = reduced_solution(answer, qss)
        scores["qss_floor"] = answer.nrmse_major(arrays["reduced"])
    if errors and case.interim:
        errors.append((outcome.fields["train_seconds"], _interim_error(surrogate, case)))
        outcome.files[run_folders.ERRORS] = _history(["seconds", case.track.interim_score], errors)
    # As in the race, other programs add nothing to the cost of a training.
    training = max(outcome.fields["train_seconds"] - queued, outcome.fields["cpu_seconds"])
    seconds = training, outcome.fields["predict_seconds"]
    stopwatch = Stopwatch(run.profile == "smoke", lambda: report(1.0))
    score(case, FinishedFit(run.method, surrogate, predicted, *seconds, stopwatch, arrays), outcome)


def score(case: Case, fit: FinishedFit, outcome: Outcome) -> None:
    """Adds to the outcome's scores, and stores the curves even if that breaks."""
    answer, predicted, scores = case.answer, fit.predicted, outcome.fields["scores"]
    fit.arrays.setdefault("conditions", json.dumps(dict(answer.conditions[0])))
    try:
        require_finite(predicted, answer, "the prediction")
        scores |= metrics.scores(answer, predicted)
        rmse = zip(answer.names, answer.species_rmse(predicted), answer.scored, strict=True)
        outcome.fields["species_rmse"] = {n: float(value) for n, value, counts in rmse if counts}
        for part in case.track.scores(case, fit):
            scores |= part
    finally:
        outcome.fields |= {"race": fit.race, "species_flow_error": fit.species_flow_error}
        np.savez_compressed(buffer := io.BytesIO(), **fit.arrays)
        outcome.files[run_folders.PREDICTIONS] = buffer.getvalue()


def _interim_error(surrogate: Surrogate, case: Case) -> float:
    if case.interim is None:
        return np.nan
    try:
        return case.interim.nrmse_major(case.track.predictions(surrogate, case.interim))
    except (DivergedError, OutOfBudgetError):  # a half-trained model may blow up and still recover
        return np.inf


def _history(header: list[str], rows: list[tuple[Any, float]]) -> bytes:
    return csv_text(header, [[float(f"{value:.6g}") for value in row] for row in rows]).encode()
