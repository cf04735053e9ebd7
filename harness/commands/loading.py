"""Rebuilds the surrogate of a stored run."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import safetensors.torch

from harness.runs.code_hash import code_hash
from harness.store import run_folders
from harness.text import message
from harness.tracks.registry import TRACKS
from harness.tracks.step.single_steps import Caller
from harness.tracks.track import Track
from methods.contract import DivergedError, Method, OutOfBudgetError, Surrogate
from methods.parts.flow.cell_stepper import CellStepper
from methods.parts.flow.guarded_stepper import GuardedStepper
from methods.plugins import Plugin
from methods.registry import find_method, is_built_in
from problems.errors import InputError, located
from problems.flows.cells import Cells
from problems.problem import Problem, load_problem
from problems.schema.values import Conditions

#: Edited code must repeat the stored prediction to this share of each species' peak.
AGREEMENT = 1e-4


@dataclass(frozen=True)
class Loaded:
    problem: Problem
    track: Track
    surrogate: Surrogate

    def trajectories(
        self, times: np.ndarray, each: Mapping[str, Conditions], extrapolate: bool
    ) -> Sequence[np.ndarray]:
        try:
            return self.track.trajectories(self.surrogate, times, each, extrapolate)
        except (DivergedError, OutOfBudgetError) as error:
            raise InputError(f"no prediction: {error}.") from None

    @property
    def stepper(self) -> CellStepper:
        if not isinstance(self.surrogate, CellStepper):
            raise InputError(f"a run on the {self.track.name} track takes no cells.")
        return self.surrogate

    def require_guard(self, options: str) -> None:
        if not (isinstance(self.surrogate, GuardedStepper) and self.surrogate.is_guarded):
            raise InputError(f"this run has no guard; leave out {options}.")

    def stepped(self, cells: Cells, strictness: float) -> tuple[np.ndarray, np.ndarray]:
        """The next states, and not 0 where a solver gave one. A guard gives its `Reason`."""
        if isinstance(self.surrogate, GuardedStepper):
            return self.surrogate.judged(cells, strictness)
        return Caller(self.stepper).step(cells)


def load_surrogate(folder: Path, plugins: Sequence[Plugin]) -> Loaded:
    run = run_folders.load_run(folder)
    if (record := run.record).is_outside:
        return _load_outside(run)
    if not (folder / run_folders.WEIGHTS).exists():
        if record.status != "ok":
            raise InputError(f"{folder} has no surrogate: {record.status}, {record.reason}.")
        raise InputError(f"{folder} is stored without weights; make them with: {record.command}")
    with located(folder):
        kind = find_method(record.method, plugins)
        try:
            loaded = rebuilt(folder, kind, record.settings, record.qss)
        except safetensors.SafetensorError as error:
            raise InputError(f"{run_folders.WEIGHTS} is damaged: {error}.") from None
        except RuntimeError:
            raise InputError(f"{record.method} has changed since this run; run it again.") from None
        # Tests hold the built-in methods to their stored runs.
        if not is_built_in(kind) and code_hash(kind, plugins) != record.code_hash:
            _require_same_prediction(loaded, folder, " and ".join(record.plugins) or record.method)
    return loaded


def rebuilt(
    folder: Path, kind: type[Method], settings: Mapping[str, Any], qss: Sequence[str]
) -> Loaded:
    """From the problem and the weights in a run's folder."""
    problem, track = load_problem(folder / run_folders.PROBLEM), TRACKS[kind.track]
    surrogate = kind(**settings).build(track.stored_task(problem, qss))
    surrogate.load(safetensors.torch.load_file(folder / run_folders.WEIGHTS))
    return Loaded(problem, track, surrogate)


def submitted(run: run_folders.StoredRun) -> bytes:
    """The file that an outside run was scored on."""
    file = TRACKS[run.record.track].exchange().file
    if (content := run.read(file)) is None:
        raise InputError(f"it was made outside, and is stored without its {file}.")
    return content


def _load_outside(run: run_folders.StoredRun) -> Loaded:
    track = TRACKS[run.record.track]
    with located(run.folder):
        content, problem = submitted(run), load_problem(run.problem_file)
        return Loaded(problem, track, track.exchange().stored_surrogate(track, problem, content))


def _require_same_prediction(loaded: Loaded, folder: Path, plugin: str) -> None:
    change = f"the plug-in {plugin}, or stiffbench, has changed since this run"
    try:
        stored = np.load(folder / run_folders.PREDICTIONS)
        times, conditions = stored["times"], json.loads(str(stored["conditions"]))
        then = stored["predicted"][: len(times)]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile, zlib.error):
        message(f"Note: {change}, which holds no prediction to check it by.")
        return
    (now,) = loaded.trajectories(times, {run_folders.PREDICTIONS: conditions}, extrapolate=True)
    if not np.isclose(now, then, 0, AGREEMENT * np.abs(then).max(axis=0), equal_nan=True).all():
        raise InputError(f"{change}, and predicts otherwise. Restore it, or run it again.")
    message(f"Note: {change}. It still repeats the run's stored prediction.")
