"""Shows how the runs are getting on, on stderr."""

import math
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from harness.runs.plan import Entry
from harness.runs.run import Outcome
from harness.runs.workers import Events
from harness.store.record import Record, label

#: What a process adds to a stored run's own time.
OVERHEAD = 1.0
#: From this share of its steps on, a run's own pace says when it will end.
TELLING_SHARE = 0.02
#: A log gets a line once its last estimate has passed, within these seconds of the line before.
SOONEST, LATEST = 10.0, 60.0
MOST_NAMED = 4


def stderr_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def setup_name(entry: Entry) -> str:
    chosen = label({name: getattr(entry.method, name) for name in entry.chosen})
    parts = [entry.problem.name, label(entry.changes), entry.method.name]
    parts += ["tuned" if entry.tuned else "", chosen]
    return " ".join(filter(None, parts))


def describe(entry: Entry) -> str:
    return f"{setup_name(entry)} seed {entry.seed}"


@dataclass
class Running:
    bar: TaskID
    since: float
    share: float = 0.0
    #: When it would end, at the pace that it had at its last report.
    due: float | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since

    def reached(self, share: float) -> None:
        self.share = share
        self.due = self.since + self.seconds / share if share >= TELLING_SHARE else None


class ProgressDisplay:
    def __init__(self, entries: Sequence[Entry], jobs: int, earlier: Iterable[Record] = ()) -> None:
        self.entries, self.jobs, self.console = entries, jobs, stderr_console()
        self.open = set(range(len(entries)))
        self.running: dict[int, Running] = {}
        self.durations: dict[object, list[float]] = defaultdict(list)
        self.next_line = time.monotonic() + LATEST
        for record in earlier:
            if entries and record.profile == entries[0].profile:
                for kind in _kinds(record.method, record.settings):
                    self.durations[kind].append((record.seconds or 0) + OVERHEAD)

    def outcomes(self, events: Events) -> Generator[tuple[int, Outcome], None, None]:
        name = TextColumn("{task.description}", markup=False)
        progress = Progress(
            *(name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )
        with progress, closing(events):
            whole = progress.add_task("all runs", total=len(self.entries))
            for news in events:
                if news is None:
                    if self.console.is_terminal:
                        progress.update(whole, description=f"all runs{_left(self.seconds_left())}")
                    elif self.running and time.monotonic() >= self.next_line:
                        self._print(f"still running: {self._names()}")
                    continue
                index, event = news
                if index not in self.running:
                    bar = progress.add_task(describe(self.entries[index]), total=1)
                    self.running[index] = Running(bar, time.monotonic())
                if not isinstance(event, Outcome):
                    self.running[index].reached(event)
                    progress.update(self.running[index].bar, completed=event)
                    continue
                self.open.remove(index)
                run = self.running.pop(index)
                for kind in self._kinds_of(index):
                    self.durations[kind].append(run.seconds)
                progress.remove_task(run.bar)
                progress.advance(whole)
                yield index, event

    def say(self, index: int, verdict: str) -> None:
        self._print(f"{describe(self.entries[index])}: {verdict}")

    def seconds_left(self) -> float | None:
        """None if nothing tells, as when a run has outlasted all that was expected of it."""
        usual = {kind: fmean(seconds) for kind, seconds in self.durations.items()}
        for index, run in self.running.items():
            for kind in self._kinds_of(index) if run.due else ():
                usual.setdefault(kind, (run.due or 0) - run.since)
        left = []
        for index in self.open:
            seconds = next((usual[k] for k in self._kinds_of(index) if k in usual), 0.0)
            if index in self.running:
                run = self.running[index]
                seconds = (run.due or run.since + seconds) - time.monotonic()
            left.append(seconds)
        return max(sum(left) / self.jobs, *left) if left and min(left) > 0 else None

    def _print(self, text: str) -> None:
        left, total = self.seconds_left(), len(self.entries)
        self.console.print(f"[{total - len(self.open)}/{total}{_left(left)}] {text}")
        self.next_line = time.monotonic() + min(max(left or math.inf, SOONEST), LATEST)

    def _names(self) -> str:
        names = [
            f"{describe(self.entries[index])} ({run.share:.0%} after {_duration(run.seconds)})"
            for index, run in self.running.items()
        ]
        others = len(names) - MOST_NAMED
        return ", ".join(names[:MOST_NAMED]) + f" and {others} more" * (others > 0)

    def _kinds_of(self, index: int) -> tuple[object, ...]:
        method = self.entries[index].method
        return _kinds(method.name, type(method).model_fields)


def _kinds(method: str, settings: Iterable[str]) -> tuple[object, ...]:
    """Whose times to go by: the same method's, or else those that also train, or also do not."""
    return method, "steps" in settings, None


def _left(seconds: float | None) -> str:
    return "" if seconds is None else f", about {_duration(seconds)} left"


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{math.ceil(seconds)} s"
