"""The `run` command."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from harness.commands.ranking import publish, require_room_for_tables, runs_in
from harness.report.leaderboard import Table, current_runs, make_tables
from harness.report.tables import terminal_text
from harness.runs import environment, workers
from harness.runs.catalog import Unavailable
from harness.runs.code_hash import code_hash, plugins_of
from harness.runs.plan import Entry, Plan, Tuned, make_plan, prepare_runs
from harness.runs.pool import Pool
from harness.runs.progress import ProgressDisplay, stderr_console
from harness.runs.request import Request
from harness.runs.run import Outcome, Run
from harness.runs.schedule import in_order, table_and_seed
from harness.store import run_folders
from harness.store.record import Record
from harness.suite import suite_of
from methods.contract import Method
from methods.plugins import Plugin
from methods.registry import all_methods, data_paths
from problems.readers.toml import to_toml


def run_and_publish(
    request: Request, command: str, tuned: Mapping[str, Tuned] | None = None
) -> tuple[list[run_folders.StoredRun], list[Table]]:
    """The request's runs, and the tables that hold them."""
    require_room_for_tables(request.out, data_paths(request.plugins))
    code_now = {
        name: code_hash(kind, request.plugins)
        for name, kind in all_methods(request.plugins).items()
    }
    runs = run_missing(request, make_plan(request, tuned), command)
    return runs, publish(
        runs_in([request.out]), request.out, ["png"] * request.figures, runs, code_now
    )


def run_missing(request: Request, plan: Plan, command: str) -> list[run_folders.StoredRun]:
    """All of the request's runs, those from before included."""
    out = request.out
    earlier = current_runs(run_folders.load_runs(out)[0])
    # A failure may have been the machine's, so it is tried again.
    usable = {r.record.key: r for r in earlier if r.record.status != "failed" and not request.force}
    done = [usable[entry.key] for entry in plan.entries if entry.key in usable]
    first, rest = in_order([entry for entry in plan.entries if entry.key not in usable])
    console = stderr_console()
    if done:
        console.print(f"{len(done)} run(s) are done already; --force runs them again.")

    entries, jobs = first + rest, request.jobs_on("cpu")
    with console.status("Solving the references"):
        runs = prepare_runs(first, jobs)

    def later_runs() -> list[Run]:
        console.print("Solving the references of the other tables")
        runs.extend(prepare_runs(rest, jobs))
        return runs[len(first) :]

    left = Counter(map(table_and_seed, entries))
    with ExitStack() as stack:
        records = [run.record for run in earlier]
        progress, outcomes = carry_out(entries, runs[:], request, stack, records, later_runs)
        run_folders.prepare(out)
        done += _skipped_runs(plan, out, usable, command)
        for index, outcome in outcomes:
            entry, run = entries[index], runs[index]
            record = _record(entry, run, outcome, progress.jobs, request.plugins, command)
            files = {run_folders.PROBLEM: to_toml(run.case.definition).encode(), **outcome.files}
            done.append(stored := run_folders.save_run(out, record, files))
            progress.say(index, verdict(stored.record, stored.folder))
            left[table := table_and_seed(entry)] -= 1
            if progress.open and not left[table] and entry.seed == request.seeds[0]:
                rows = [r for r in done if (r.record.problem, r.record.track) == table[:2]]
                width = console.width if console.is_terminal else None
                progress.console.print(f"\nSo far:\n{terminal_text(make_tables(rows), width)}")
    return done


def carry_out(
    entries: Sequence[Entry],
    runs: Sequence[Run],
    request: Request,
    stack: ExitStack,
    earlier: Sequence[Record] = (),
    later_runs: Callable[[], Sequence[Run]] = list,
) -> tuple[ProgressDisplay, Iterator[tuple[int, Outcome]]]:
    """The runs start when their outcomes are asked for, and `stack` ends any that are left.

    If `runs` has only the first entries, `later_runs` makes the others once those are done.
    """
    pool = Pool(request, entries, stack)
    jobs = min(pool.jobs, len(entries))

    def events() -> workers.Events:
        yield from pool.run_all(runs)
        if len(runs) < len(entries):
            with closing(pool.run_all(later_runs())) as later:
                for news in later:
                    yield news and (len(runs) + news[0], news[1])

    progress = ProgressDisplay(entries, jobs, earlier)
    if entries:
        progress.console.print(f"{len(entries)} run(s) on {pool.device}, {jobs} at a time")
    return progress, stack.enter_context(closing(progress.outcomes(events())))


def verdict(record: Record, folder: Path) -> str:
    if record.status == "ok":
        text = f"nrmse_major {record.scores['nrmse_major']:.1e} in {record.seconds:.3g} s"
        return f"{text}; {record.reason}" if record.reason else text
    trace = folder / run_folders.TRACEBACK
    return f"{record.status}: {record.reason}" + (f" (see {trace})" if trace.exists() else "")


def _record(
    entry: Entry, run: Run, outcome: Outcome, jobs: int, plugins: Sequence[Plugin], command: str
) -> Record:
    method = entry.method
    fields = {"versions": environment.versions()} | entry.recorded(outcome.fields)
    if "hardware" not in fields:  # a worker on another machine gives its own
        fields["hardware"] = environment.hardware(entry.device)
    return Record(
        created=datetime.now(UTC),
        command=command,
        problem=entry.problem.name,
        source=entry.problem.source,
        changes=dict(entry.changes),
        stiffness=run.case.stiffness,
        track=method.track,
        suite=suite_of(run.case),
        in_sample=run.case.is_in_sample,
        method=method.name,
        is_baseline=method.is_baseline,
        uses_hints=method.uses_hints(run.case.task),
        plugins=[plugin.given for plugin in plugins_of(type(method), plugins)],
        profile=entry.profile,
        settings=method.model_dump(mode="json"),
        chosen=list(entry.chosen),
        seed=entry.seed,
        max_seconds=entry.max_seconds,
        device=entry.device,
        jobs=jobs,
        problem_hash=entry.problem_hash,
        data_hash=run.case.data_hash,
        code_hash=entry.code_hash,
        key=entry.key,
        **fields,
    )


def _skipped_runs(
    plan: Plan, out: Path, usable: Mapping[str, run_folders.StoredRun], command: str
) -> list[run_folders.StoredRun]:
    for problem in dict.fromkeys(entry[0] for entry in plan.skipped):
        stderr_console().print(f"{problem.name}: skipped: {problem.reason}")
    records = [_skipped(*entry, plan.profile, command) for entry in plan.skipped]
    return [usable.get(record.key) or run_folders.save_run(out, record, {}) for record in records]


def _skipped(
    problem: Unavailable, kind: type[Method], seed: int, profile: str, command: str
) -> Record:
    return Record(
        created=datetime.now(UTC),
        command=command,
        problem=problem.name,
        changes={},
        track=kind.track,
        method=kind.name,
        profile=profile,
        settings={},
        chosen=[],
        seed=seed,
        status="skipped",
        reason=problem.reason,
        device="cpu",
        hardware=environment.hardware("cpu"),
        jobs=0,
        versions=environment.versions(),
        problem_hash="",
        data_hash="",
        code_hash="",
        key=f"{problem.name} {kind.name} {profile} {seed}",
    )
