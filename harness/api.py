"""The functions that `import stiffbench` offers. Each takes what its command takes."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.commands import ranking, solutions
from harness.commands.handing_out import Challenge, data_arrays
from harness.commands.running import RunOptions, run_and_publish
from harness.commands.scoring import score_and_publish
from harness.commands.tuning import tune_and_publish
from harness.processes import apart
from harness.report import tables
from harness.report.leaderboard import current_runs, make_tables
from harness.runs import options
from harness.runs.plan import Request
from harness.runs.tuning.search import Budget
from methods.plugins import Plugin
from problems.errors import InputError
from problems.inspection import inspect_problem
from problems.problem import load_problem

Name = str | PathLike[str]
#: One, or a list of them.
Names = Name | Sequence[Name]
DEFAULT_FOLDER = "results/local"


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
    """Train and store; a row per run of this call. No problems, or no methods, means all."""
    rest = track, seeds, first_seed, profile, settings, params, plugins, device, max_seconds
    request, run_options = _request(problems, methods, *rest), _means(jobs, scheduler, force)
    command = _command(request, "run", "--all")
    done, _ = apart(run_and_publish, request, Path(out), run_options, command, figures)
    return _frame(tables.run_rows(current_runs(done), relative_to=None))


def tune(
    problems: Names,
    methods: str | Sequence[str] = (),
    *,
    trials: int | None = None,
    seconds: float | None = None,
    track: str | None = None,
    seeds: int = 3,
    first_seed: int = 0,
    profile: str = "standard",
    settings: Mapping[str, Any] | None = None,
    params: Mapping[str, float | Sequence[float]] | None = None,
    plugins: Names = (),
    device: str = "auto",
    jobs: int | None = None,
    out: Name = DEFAULT_FOLDER,
    figures: bool = True,
    max_seconds: float | None = None,
) -> pd.DataFrame:
    """Search each method's settings; a row per final run, tuned or with the defaults."""
    rest = track, seeds, first_seed, profile, settings, params, plugins, device, max_seconds
    request, budget = _request(problems, methods, *rest), Budget(trials, seconds)
    spent = ("--trials", str(trials)) if trials else ("--seconds", str(seconds))
    command = _command(request, "tune", *spent)
    done, _ = apart(tune_and_publish, request, budget, Path(out), _means(jobs), command, figures)
    return _frame(tables.run_rows(current_runs(done), relative_to=None))


def runs(folders: Names = DEFAULT_FOLDER) -> pd.DataFrame:
    """A row per stored run, as in runs.csv."""
    return _frame(tables.run_rows(ranking.runs_in(_paths(folders)), relative_to=None))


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
    """A stored surrogate's prediction: `t`, then each species."""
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
    return _frame(tables.run_rows([run], relative_to=None))


def _request(
    problems: Names,
    methods: str | Sequence[str],
    track: str | None,
    seeds: int,
    first_seed: int,
    profile: str,
    settings: Mapping[str, Any] | None,
    params: Mapping[str, float | Sequence[float]] | None,
    plugins: Names,
    device: str,
    max_seconds: float | None,
) -> Request:
    if seeds < 1 or first_seed < 0:
        raise InputError("seeds must be at least 1, and first_seed at least 0.")
    return Request(
        problems=_texts(problems),
        methods=_texts(methods),
        track=track,
        seeds=range(first_seed, first_seed + seeds),
        profile=profile,
        settings={name: _texts(values) for name, values in (settings or {}).items()},
        changes={name: options.numbers(name, _texts(v)) for name, v in (params or {}).items()},
        device=device,
        plugins=_plugins(plugins),
        # As the command line gives it, so that both find the same stored runs.
        max_seconds=None if max_seconds is None else float(max_seconds),
    )


def _means(jobs: int | None, scheduler: str | None = None, force: bool = False) -> RunOptions:
    if jobs is not None and jobs < 1:
        raise InputError("jobs must be at least 1.")
    return RunOptions(jobs, scheduler, force)


def _texts(values: Any) -> list[str]:
    is_single = isinstance(values, str) or not isinstance(values, Iterable)
    return [str(value) for value in ([values] if is_single else values)]


def _listed(conditions: Name | pd.DataFrame | None) -> Any:
    if not isinstance(conditions, pd.DataFrame):
        return None if conditions is None else Path(conditions)
    if conditions.empty or conditions.isna().any(axis=None):
        raise InputError("conditions needs at least one row, and a value in every cell.")
    return conditions.to_dict("records")


def _times(times: Iterable[float] | None) -> list[float] | None:
    if times is None:
        return None
    if not (listed := options.numbers("times", _texts(times))):
        raise InputError("times is empty; give at least one.")
    return listed


def _paths(names: Names) -> list[Path]:
    return [Path(name) for name in _texts(names)]


def _plugins(names: Names) -> list[Plugin]:
    return [Plugin.read(name) for name in _texts(names)]


def _frame(sheet: tuple[Sequence[str], Sequence[Sequence[object]]]) -> pd.DataFrame:
    header, rows = sheet
    cells = [[np.nan if cell is None else cell for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=header)


def _command(request: Request, *start: str) -> str:
    """The command line that does the same."""
    values: dict[str, Iterable[object]] = {
        "--problem": request.problems,
        "--method": request.methods,
        "--plugin": [plugin.given for plugin in request.plugins],
        "--max-seconds": filter(None, [request.max_seconds]),
        "--track": filter(None, [request.track]),
        "--set": [f"{key}={','.join(own)}" for key, own in request.settings.items()],
        "--param": [f"{key}={','.join(map(str, own))}" for key, own in request.changes.items()],
        "--seeds": [len(request.seeds)],
        "--first-seed": [request.seeds[0]],
        "--profile": [request.profile],
        "--device": [request.device],
    }
    words = [
        word for option, own in values.items() for value in own for word in (option, str(value))
    ]
    return shlex.join(["stiffbench", *start, *words])
