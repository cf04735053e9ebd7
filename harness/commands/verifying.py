"""The `verify` command."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from harness.commands.handing_out import Challenge
from harness.commands.loading import submitted
from harness.commands.running import carry_out
from harness.commands.scoring import outcome_of
from harness.runs import environment
from harness.runs.code_hash import code_hash
from harness.runs.plan import Entry, prepare_runs, resolve_device
from harness.runs.request import Request
from harness.scores import SCORES
from harness.store import run_folders
from harness.store.record import Record
from harness.text import print_table
from methods.plugins import Plugin
from methods.registry import find_method
from problems.errors import InputError, located
from problems.problem import Problem, load_problem

#: Below this, two errors differ by the reference's own.
NEGLIGIBLE = 1e-10


def verify(
    runs: Sequence[run_folders.StoredRun], request: Request, rtol: float, device: str | None
) -> bool:
    """Whether some were checked, and none differs. Nothing is stored."""
    device = device and resolve_device(device)
    verdicts, entries, problems = {}, {}, dict[tuple[str, str], Problem]()
    for run in runs:
        try:
            if run.record.is_outside:
                verdicts[run.folder] = _scored_again(run, rtol)
            else:
                entries[run.folder] = _entry(run, request.plugins, problems, device)
        except InputError as error:
            verdicts[run.folder] = f"not checked: {error}"
    records, folders, wanted = (
        {run.folder: run.record for run in runs},
        list(entries),
        list(entries.values()),
    )
    prepared = prepare_runs(wanted, request.jobs_on("cpu"))
    with ExitStack() as stack:
        progress, outcomes = carry_out(wanted, prepared, request, stack, list(records.values()))
        for index, outcome in outcomes:
            folder = folders[index]
            context = _what_changed(records[folder], wanted[index])
            verdicts[folder] = _compared(records[folder], outcome.fields, rtol, context)
            progress.say(index, verdicts[folder])

    same, different = (
        sum(v.startswith(word) for v in verdicts.values()) for word in ("reproduces", "differs")
    )
    summary = f"{same} reproduce, {different} differ, {len(runs) - same - different} not checked."
    print_table(
        "Verification", ["run", "verdict"], [[f.name, verdicts[f]] for f in records], summary
    )
    return bool(same) and not different


def _entry(
    run: run_folders.StoredRun,
    plugins: Sequence[Plugin],
    problems: dict[tuple[str, str], Problem],
    device: str | None,
) -> Entry:
    record = run.record
    if record.status == "skipped":
        raise InputError("it was skipped.")
    if record.max_seconds and (record.reason or record.status != "ok"):
        raise InputError("the clock ended it, and would not do so at the same step again.")
    kind = find_method(record.method, plugins)
    with located("settings"):
        method = kind(**record.settings)
    if (key := (record.problem, record.problem_hash)) not in problems:
        problems[key] = load_problem(run.problem_file)
    device = "cpu" if kind.cpu_only else device or resolve_device(record.device)
    setup = tuple(record.chosen), record.profile, record.seed, device, None
    return Entry(problems[key], record.changes, method, *setup, code_hash(kind, plugins))


def _scored_again(run: run_folders.StoredRun, rtol: float) -> str:
    record, content = run.record, submitted(run)
    problem = load_problem(run.problem_file)
    outcome = outcome_of(Challenge(problem, record.changes, record.track, record.profile), content)
    return _compared(record, outcome.fields, rtol, " (made outside, and only scored again)")


def _what_changed(record: Record, entry: Entry) -> str:
    changes = {
        "code": entry.code_hash != record.code_hash,
        "library versions": environment.versions() != record.versions,
        "hardware": environment.hardware(entry.device) != record.hardware,
    }
    changed = ", ".join(name for name, is_changed in changes.items() if is_changed)
    return f" (with other {changed})" if changed else ""


def _compared(record: Record, fields: Mapping[str, Any], rtol: float, context: str) -> str:
    if fields["status"] == "skipped":
        return f"not checked: {fields['reason']}"
    if fields["status"] != record.status:
        return f"differs: {record.status}, and now {fields['status']}{context}"
    scores = fields.get("scores", {})
    pairs = {
        name: (record.scores[name], scores.get(name, math.nan))
        for name, score in SCORES.items()
        if score.repeats and name in record.scores
    }
    for name, (then, now) in pairs.items():
        if not math.isclose(then, now, rel_tol=rtol, abs_tol=NEGLIGIBLE):
            return f"differs: {name} was {then:.6g}, and is now {now:.6g}{context}"
    is_exact = all(then == now for then, now in pairs.values())
    return f"reproduces{' exactly' * is_exact}{context}"
