"""The `run` command."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from harness import environment, store
from harness.catalog import Unavailable
from harness.plan import Request, Run, make_plan
from harness.pool import run_all
from harness.record import Record, label
from harness.run import Outcome
from methods.contract import Method
from problems.readers.toml import to_toml


def run_benchmark(
    request: Request, out: Path, jobs: int | None, command: str
) -> list[store.StoredRun]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with console.status("Checking the request and solving the references"):
        plan = make_plan(request, jobs or environment.default_jobs("cpu"))
    runs = plan.runs
    store.prepare(out)
    device = "cuda" if any(run.device == "cuda" for run in runs) else "cpu"
    jobs = min(jobs or environment.default_jobs(device), len(runs))
    console.print(f"{len(runs)} run(s) on {device}, {jobs} at a time")
    # Hashed now: the code may be edited while the runs go on.
    code_hashes = {type(run.method): environment.code_hash(type(run.method)) for run in runs}

    done = [
        store.save_run(out, _skipped(*entry, plan.profile, command), {}) for entry in plan.skipped
    ]
    for problem in dict.fromkeys(entry[0] for entry in plan.skipped):
        console.print(f"{problem.name}: skipped: {problem.reason}")
    for run, outcome in _outcomes(runs, jobs, console):
        record = _record(run, outcome, jobs, code_hashes[type(run.method)], command)
        files = {store.PROBLEM: to_toml(run.case.definition).encode(), **outcome.files}
        stored = store.save_run(out, record, files)
        done.append(stored)
        console.print(
            f"[{len(done) - len(plan.skipped)}/{len(runs)}] {_describe(run)}: {_verdict(stored)}"
        )
    return done


def _outcomes(runs: Sequence[Run], jobs: int, console: Console) -> Iterator[tuple[Run, Outcome]]:
    name = TextColumn("{task.description}", markup=False)
    columns = (name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    progress = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    with progress, closing(run_all(runs, jobs)) as events:
        whole = progress.add_task("all runs", total=len(runs))
        bars = {}
        for index, event in events:
            if index not in bars:
                bars[index] = progress.add_task(_describe(runs[index]), total=1)
            if isinstance(event, Outcome):
                progress.remove_task(bars.pop(index))
                progress.advance(whole)
                yield runs[index], event
            else:
                progress.update(bars[index], completed=event)


def _record(run: Run, outcome: Outcome, jobs: int, code_hash: str, command: str) -> Record:
    return Record(
        created=datetime.now(UTC),
        command=command,
        problem=run.case.definition.name,
        source=run.case.source,
        changes=dict(run.case.changes),
        stiffness=run.case.stiffness,
        track=run.case.track,
        in_sample=run.case.track == "learn" and run.case.unseen is None,
        method=run.method.name,
        plugins=[plugin.path.name for plugin in run.plugins],
        profile=run.profile,
        settings=run.method.model_dump(mode="json"),
        chosen=list(run.chosen),
        seed=run.seed,
        device=run.device,
        hardware=environment.hardware(run.device),
        jobs=jobs,
        versions=environment.versions(),
        problem_hash=run.case.problem_hash,
        data_hash=run.case.data_hash,
        code_hash=code_hash,
        **outcome.fields,
    )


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
    )


def _describe(run: Run) -> str:
    chosen = label({name: getattr(run.method, name) for name in run.chosen})
    parts = [run.case.definition.name, label(run.case.changes), run.method.name, chosen]
    return " ".join([*filter(None, parts), f"seed {run.seed}"])


def _verdict(stored: store.StoredRun) -> str:
    record = stored.record
    if record.status == "ok":
        verdict = f"nrmse_major {record.scores['nrmse_major']:.1e} in {record.seconds:.3g} s"
        return f"{verdict}; {record.reason}" if record.reason else verdict
    trace = stored.folder / store.TRACEBACK
    return f"{record.status}: {record.reason}" + (f" (see {trace})" if trace.exists() else "")
