"""Shows how the runs are getting on, on stderr."""

import statistics
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from harness.execution.workers import Events
from harness.plan import Entry
from harness.record import Record, label
from harness.run import Outcome

#: What a process adds to a stored run's own time.
OVERHEAD = 1.0


def stderr_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def describe(entry: Entry) -> str:
    chosen = label({name: getattr(entry.method, name) for name in entry.chosen})
    parts = [entry.problem.name, label(entry.changes), entry.method.name, chosen]
    return " ".join([*filter(None, parts), f"seed {entry.seed}"])


class Watch:
    def __init__(self, entries: Sequence[Entry], jobs: int, earlier: Iterable[Record] = ()) -> None:
        self.entries, self.jobs, self.console = entries, jobs, stderr_console()
        self.open = set(range(len(entries)))
        self.started: dict[int, float] = {}
        self.durations: dict[object, list[float]] = defaultdict(list)
        for record in earlier:
            if entries and record.profile == entries[0].profile:
                self._note(
                    record.method, "steps" in record.settings, (record.seconds or 0) + OVERHEAD
                )

    def outcomes(self, events: Events) -> Generator[tuple[int, Outcome], None, None]:
        name = TextColumn("{task.description}", markup=False)
        columns = (name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        progress = Progress(
            *columns,
            console=self.console,
            transient=True,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )
        with progress, closing(events):
            whole, bars = progress.add_task("all runs", total=len(self.entries)), {}
            for index, event in events:
                if index not in bars:
                    bars[index] = progress.add_task(describe(self.entries[index]), total=1)
                    self.started[index] = time.monotonic()
                if not isinstance(event, Outcome):
                    progress.update(bars[index], completed=event)
                    continue
                self.open.remove(index)
                self._note(*_kind(self.entries[index]), time.monotonic() - self.started.pop(index))
                progress.remove_task(bars.pop(index))
                progress.update(whole, advance=1, description=f"all runs{self._time_left()}")
                yield index, event

    def say(self, index: int, verdict: str) -> None:
        count = f"[{len(self.entries) - len(self.open)}/{len(self.entries)}{self._time_left()}]"
        self.console.print(f"{count} {describe(self.entries[index])}: {verdict}")

    def _note(self, method: str, is_trained: bool, seconds: float) -> None:
        for key in (method, is_trained, None):
            self.durations[key].append(seconds)

    def _time_left(self) -> str:
        """From runs of the same method, or else from those that also train, or also do not."""
        if not self.open:
            return ""
        means = {key: statistics.fmean(own) for key, own in self.durations.items()}
        now, seconds = time.monotonic(), 1.0
        for index in self.open:
            expected = next(
                means[key] for key in (*_kind(self.entries[index]), None) if key in means
            )
            seconds += max(expected - (now - self.started.get(index, now)), 0) / self.jobs
        return (
            f", about {seconds / 60:.0f} min left"
            if seconds > 90
            else f", about {seconds:.0f} s left"
        )


def _kind(entry: Entry) -> tuple[str, bool]:
    return entry.method.name, "steps" in type(entry.method).model_fields
