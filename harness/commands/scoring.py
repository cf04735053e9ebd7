"""The `score` command."""

import math
import re
from datetime import UTC, datetime
from pathlib import Path

import threadpoolctl

from harness.commands.handing_out import Challenge
from harness.commands.ranking import publish, require_room_for_tables, runs_in
from harness.race.stopwatch import Stopwatch
from harness.report.leaderboard import Table
from harness.runs import environment
from harness.runs.run import Outcome, estimates_file, score
from harness.store import run_folders
from harness.store.record import Record
from harness.suite import suite_of
from harness.text import command_line, message
from harness.tracks.track import FinishedFit, NotFiniteError, NotGivenError
from methods.contract import Surrogate
from methods.registry import all_methods
from problems.errors import InputError, located
from problems.readers.toml import to_toml

#: It stays text in every format of a table.
NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9 ._+-]{0,38}[A-Za-z0-9+])?")
MOST_BYTES = 2_000_000_000
#: In place of a hash of the code, which is elsewhere. So no edit here outdates the row.
CODE_HASH = "outside"


def score_and_publish(
    challenge: Challenge, path: Path, name: str, seed: int, out: Path, figures: bool
) -> tuple[run_folders.StoredRun, list[Table]]:
    """The new run, and the table that holds it."""
    with located(f"--name {name!r:.60}"):
        require_free(name)
    require_room_for_tables(out)
    run = stored_score(challenge, path, name, seed, out)
    return run, publish(runs_in([out]), out, ["png"] * figures, [run])


def stored_score(
    challenge: Challenge, path: Path, name: str, seed: int, out: Path
) -> run_folders.StoredRun:
    exchange = challenge.exchange
    with located(path):
        content = _content(challenge, path)
    case = challenge.case
    with located(path):
        outcome = outcome_of(challenge, content)
    record = Record(
        created=datetime.now(UTC),
        command=_command(challenge, path, name, seed),
        problem=challenge.problem.name,
        source=challenge.problem.source,
        changes=dict(challenge.changes),
        stiffness=case.stiffness,
        track=challenge.track,
        suite=suite_of(case),
        in_sample=case.is_in_sample,
        method=name,
        is_outside=True,
        profile=challenge.profile,
        settings={},
        chosen=[],
        seed=seed,
        notes=dict(case.notes),
        device="cpu" if exchange.is_timed else "",
        hardware=environment.hardware("cpu"),
        jobs=1,
        versions=environment.versions(),
        problem_hash=case.definition.hash_on(challenge.track),
        data_hash=case.data_hash,
        code_hash=CODE_HASH,
        **outcome.fields,
    )
    files = {run_folders.PROBLEM: to_toml(case.definition).encode(), exchange.file: content}
    run = run_folders.save_run(out, record, files | outcome.files)
    if record.status != "ok":
        message(f"{name}: {record.status}: {record.reason}.")
    return run


def outcome_of(challenge: Challenge, content: bytes) -> Outcome:
    surrogate = challenge.exchange.surrogate(challenge.case, content)
    outcome = Outcome({"status": "ok", "scores": {}}, estimates_file(surrogate))
    try:
        with threadpoolctl.threadpool_limits(1):  # as in a run's own process
            _score(challenge, surrogate, outcome)
    except NotFiniteError as error:
        outcome.fields |= {"status": "diverged", "reason": str(error)}
    return outcome


def _score(challenge: Challenge, surrogate: Surrogate, outcome: Outcome) -> None:
    case = challenge.case
    try:
        predicted = case.track.predictions(surrogate, case.answer)
    except NotGivenError:
        for part in case.track.unseen_scores(case, surrogate):
            outcome.fields["scores"] |= part
        return
    stopwatch = Stopwatch(challenge.profile == "smoke", keep_alive=lambda: None)
    arrays = case.track.curves(case, surrogate, predicted)
    fit = FinishedFit(None, surrogate, predicted, math.nan, math.nan, stopwatch, arrays)
    score(case, fit, outcome)


def _command(challenge: Challenge, path: Path, name: str, seed: int) -> str:
    return command_line(
        "score",
        challenge.problem.source,
        track=challenge.track,
        predictions=path,
        name=name,
        seed=seed,
        param=[f"{key}={value}" for key, value in challenge.changes.items()],
        profile=challenge.profile,
    )


def _content(challenge: Challenge, path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError("there is no such file; check the path.")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it has over {MOST_BYTES:,} bytes; save only what is asked for.")
        return challenge.exchange.read(path)
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def require_free(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(
            "use up to 40 letters and digits, with any of . _ + - and spaces between them."
        )
    if name.lower() in map(str.lower, all_methods()):
        raise InputError("an installed method has that name; choose another.")
