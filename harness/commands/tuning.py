"""The `tune` command: all searches side by side, and then the final runs."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.commands.ranking import require_room_for_tables
from harness.commands.running import run_and_publish
from harness.outputs import Kind, replace_file, starts_with
from harness.processes import in_parallel
from harness.report.leaderboard import Table
from harness.runs.plan import Entry, make_plan
from harness.runs.pool import Pool
from harness.runs.progress import ProgressDisplay, setup_name, stderr_console
from harness.runs.request import Request
from harness.runs.run import Outcome, Run
from harness.runs.tuning.search import FIRST_SEED, Proposal, Search, SearchBudget, Trial
from harness.store import run_folders
from harness.store.record import label
from harness.text import plain_table
from harness.tracks.registry import TRACKS
from harness.tracks.track import Case, CaseRequest
from methods.registry import all_methods, data_paths, find_method
from problems.errors import InputError, located

TRACEBACK = Kind("a traceback", starts_with(rb".*Traceback \(most recent call last\)"))


def tune_and_publish(
    request: Request, budget: SearchBudget, command: str
) -> tuple[list[run_folders.StoredRun], list[Table]]:
    """The final runs, tuned and with the defaults, and the tables that hold them."""
    if not request.problems:
        raise InputError("say what to tune on, with --problem.")
    if max(request.seeds) >= FIRST_SEED:
        raise InputError(f"seeds from {FIRST_SEED} up belong to the trials; choose lower ones.")
    require_room_for_tables(request.out, data_paths(request.plugins))
    request = replace(request, methods=_tunable_methods(request))
    setups = make_plan(replace(request, seeds=request.seeds[:1])).entries
    searches = [Search(entry, budget, request.out) for entry in setups]
    trials = TrialRunner(request)
    with trials.console.status("Making the validation data"):
        searches = [search for search in searches if trials.applies(search.defaults)]
    if earlier := sum(len(search.finished) for search in searches):
        trials.console.print(f"{earlier} trial(s) are done already.")
    with ExitStack() as stack:
        pool = Pool(request, setups, stack)
        run_folders.prepare(request.out)
        # Each pass finishes a trial, and a search has at most `MOST_TRIALS`.
        while wanted := [(s, proposal) for s in searches for proposal in s.next_trials(pool.jobs)]:
            trials.carry_out(wanted, pool)
    if searches:
        trials.console.print(_summary(searches, request.out))
    tuned = {search.defaults.setup_key: search.result() for search in searches}
    return run_and_publish(request, command, tuned)


class TrialRunner:
    """Runs trials on the workers. Their cases hold no test data."""

    def __init__(self, request: Request) -> None:
        self.request, self.console = request, stderr_console()
        self._cases: dict[tuple[str, CaseRequest], Case] = {}

    def applies(self, entry: Entry) -> bool:
        """Where a method does not, its row says why."""
        case = self._run(entry).case
        return not case.track.declines(entry.method, case.task)

    def carry_out(self, wanted: Sequence[tuple[Search, Proposal]], pool: Pool) -> None:
        possible, entries, runs = [], [], []
        for search, proposal in wanted:
            try:
                with located("settings"):
                    runs.append(self._run(entry := search.entry(proposal)))
            except InputError as error:  # its settings do not go together
                self._keep(search, proposal, Outcome({"status": "failed", "reason": str(error)}))
            else:
                possible.append((search, proposal))
                entries.append(entry)
        progress = ProgressDisplay(entries, pool.jobs)
        self.console = progress.console
        with closing(progress.outcomes(pool.run_all(runs))) as outcomes:
            for index, outcome in outcomes:
                self._keep(*possible[index], outcome)

    def _run(self, entry: Entry) -> Run:
        method, problem = entry.method, entry.problem
        wants_qss = method.wants_auto_qss(problem.definition.qss)
        wanted = CaseRequest(problem, entry.profile == "smoke", wants_qss)
        if (key := (method.track, wanted)) not in self._cases:
            jobs = 1 if wanted.is_smoke else self.request.jobs_on("cpu")
            mapper = partial(in_parallel, jobs=jobs)
            self._cases[key] = TRACKS[method.track].validation_case(wanted, mapper)
        return entry.run_on(self._cases[key], is_trial=True)

    def _keep(self, search: Search, proposal: Proposal, outcome: Outcome) -> None:
        fields, number = outcome.fields, proposal.number + 1
        error = fields.get("scores", {}).get("validation_error", math.inf)
        trial = Trial(
            settings=proposal.settings,
            status=fields["status"],
            reason=fields.get("reason", ""),
            validation_error=error,
            seconds=round(outcome.seconds, 3),
        )
        verdict = f"{trial.status}: {trial.reason}"
        if trial.status == "ok":
            verdict = f"validation_error {error:.1e} in {outcome.seconds:.3g} s"
        if trace := outcome.files.get(run_folders.TRACEBACK):
            path = search.sheet.with_name(f"{search.sheet.stem}_{number}.txt")
            replace_file(path, trace, TRACEBACK)
            verdict += f" (see {path})"
        search.keep(proposal.number, trial)
        place = f"trial {number}" + f"/{search.budget.trials}" * bool(search.budget.trials)
        name = setup_name(search.defaults)
        self.console.print(f"[{place}] {name} {label(trial.settings)}: {verdict}")


def _tunable_methods(request: Request) -> Sequence[str]:
    """No methods means all that have a search space."""
    for kind in (find_method(name, request.plugins) for name in request.methods):
        if not kind.search_space:
            raise InputError(
                f"{kind.name} declares no search_space, so there is nothing to tune. Give it one "
                "(see docs/tuning.md), or add its row with `run`."
            )
    kinds = all_methods(request.plugins).items()
    tracks = TRACKS.keys() & request.tracks or TRACKS  # the plan refuses an unknown one
    return request.methods or [n for n, kind in kinds if kind.search_space and kind.track in tracks]


def _summary(searches: Sequence[Search], out: Path) -> str:
    rows, remarks = [], [f"The trials are in {out / 'tuning'}."]
    for search in searches:
        best, name = search.result(), setup_name(search.defaults)
        errors = search.counted[0].validation_error, best.validation_error
        costs = str(best.trials), f"{best.seconds:.3g}"
        rows.append([name, *costs, *(f"{error:.1e}" for error in errors), label(best.settings)])
        if best.validation_error == math.inf:
            remarks.append(f"{name}: no trial finished, so it keeps its defaults.")
        elif best.trials == 1 and search.budget.seconds:
            remarks.append(f"{name}: its defaults took all the time; add a short --max-seconds.")
    header = ["search", "trials", "seconds", "defaults", "best", "settings"]
    return plain_table("Validation errors", header, rows, remarks)
