"""The functions that `import stiffbench` offers. Each takes what its command takes."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.commands import ranking, solutions
from harness.commands.handing_out import Challenge, data_arrays
from harness.commands.running import run_and_publish
from harness.commands.scoring import score_and_publish
from harness.commands.tuning import tune_and_publish
from harness.processes import apart
from harness.report import tables
from harness.report.leaderboard import current_runs, make_tables
from harness.runs import options
from harness.runs.request import DEFAULT_FOLDER, Request
from harness.runs.tuning.search import SearchBudget
from harness.store.run_folders import StoredRun
from harness.text import texts_of
from methods.plugins import Plugin
from problems.errors import InputError
from problems.inspection import inspect_problem
from problems.problem import load_problem

Name = str | PathLike[str]
#: One, or a list of them.
Names = Name | Sequence[Name]


def run(
    problems: Names = (),
    methods: str | Sequence[str] = (),
    *,
    track: str | None = None,
    seeds: int = 1,
    first_seed: int = 0,
    profile: str = "standard",
    settings: Mapping[str, Any] | None = None,
    params: Mapping[str, float | Sequence[float]] | None = None,
    plugins: Names = (),
    device: str = "auto",
    jobs: int | None = None,
    out: Name = DEFAULT_FOLDER,
    figures: bool = True,
    force: bool = False,
    max_seconds: float | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Train and store; a row per run of this call, new or reused, as in `runs.csv`.

    No problems, or no methods, means all. The column `run` is the path of the run's folder, and a
    run that fails is a row with that status.
    """
    request = Request.of(**locals())
    done, _ = apart(run_and_publish, request, request.command("run", "--all"))
    return _run_frame(current_runs(done))


def tune(
    problems: Names,
    methods: str | Sequence[str] = (),
    *,
    trials: int | None = None,
    seconds: float | None = None,
    seeds: int = 3,
    **options: Any,
) -> pd.DataFrame:
    """Search each method's settings; a row per final run, tuned or with the defaults.

    The other options are those of `run`, but for `force`.
    """
    request = Request.of(problems, methods, seeds, force=False, **options)
    command = request.command("tune", trials=trials, seconds=seconds)
    done, _ = apart(tune_and_publish, request, SearchBudget(trials, seconds), command)
    return _run_frame(current_runs(done))


def runs(folders: Names = DEFAULT_FOLDER) -> pd.DataFrame:
    """A row per stored run, as in runs.csv."""
    return _run_frame(ranking.runs_in(_paths(folders)))


def leaderboard(folders: Names = DEFAULT_FOLDER) -> pd.DataFrame:
    """The ranked rows, as in leaderboard.csv."""
    return _frame(tables.leaderboard_rows(make_tables(ranking.runs_in(_paths(folders)))))


def reference(
    problem: Name,
    times: Iterable[float] | None = None,
    params: Mapping[str, float] | None = None,
    *,
    conditions: Name | pd.DataFrame | None = None,
    ignition_delay: bool = False,
) -> pd.DataFrame:
    """The reference solution: `t`, then each species."""
    wanted = _times(times), params or {}, _listed(conditions), ignition_delay
    return _frame(solutions.reference_sheet(str(problem), *wanted))


def predict(
    run_folder: Name,
    times: Iterable[float] | None = None,
    params: Mapping[str, float] | None = None,
    *,
    conditions: Name | pd.DataFrame | None = None,
    ignition_delay: bool = False,
    extrapolate: bool = False,
    plugins: Names = (),
) -> pd.DataFrame:
    """A stored surrogate's prediction: `t`, then each species.

    As for `reference`, `conditions` is a file or a DataFrame.
    """
    wanted = _times(times), params or {}, _listed(conditions), extrapolate, _plugins(plugins)
    return _frame(solutions.prediction_sheet(Path(run_folder), *wanted, ignition_delay))


def inspect(problem: Name, params: Mapping[str, float] | None = None) -> dict[str, Any]:
    """What `inspect --json` prints."""
    return inspect_problem(load_problem(str(problem), params))


def data(
    problem: Name,
    track: str | None = None,
    *,
    profile: str = "standard",
    params: Mapping[str, float] | None = None,
) -> dict[str, np.ndarray]:
    """The arrays of the file that `data` writes."""
    return apart(data_arrays, Challenge.named(str(problem), params or {}, track, profile))


def score(
    problem: Name,
    predictions: Name,
    name: str,
    *,
    track: str | None = None,
    seed: int = 0,
    profile: str = "standard",
    params: Mapping[str, float] | None = None,
    out: Name = DEFAULT_FOLDER,
    figures: bool = True,
) -> pd.DataFrame:
    """Score a file that was made elsewhere, and store it; the row of its run."""
    challenge = Challenge.named(str(problem), params or {}, track, profile)
    run, _ = apart(score_and_publish, challenge, Path(predictions), name, seed, Path(out), figures)
    return _run_frame([run])


def _listed(conditions: Name | pd.DataFrame | None) -> Any:
    if not isinstance(conditions, pd.DataFrame):
        return None if conditions is None else Path(conditions)
    if conditions.empty or conditions.isna().any(axis=None):
        raise InputError("conditions needs at least one row, and a value in every cell.")
    return conditions.to_dict("records")


def _times(times: Iterable[float] | None) -> list[float] | None:
    if times is None:
        return None
    if not (listed := options.numbers("times", texts_of(times))):
        raise InputError("times is empty; give at least one.")
    return listed


def _paths(names: Names) -> list[Path]:
    return [Path(name) for name in texts_of(names)]


def _plugins(names: Names) -> list[Plugin]:
    return [Plugin.read(name) for name in texts_of(names)]


def _frame(sheet: tuple[Sequence[str], Sequence[Sequence[object]]]) -> pd.DataFrame:
    header, rows = sheet
    cells = [[np.nan if cell is None else cell for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=header)


def _run_frame(stored: Sequence[StoredRun]) -> pd.DataFrame:
    return _frame(tables.run_rows(stored, relative_to=None))
