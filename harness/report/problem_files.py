"""Tells whether a run's problem file has been edited since."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.store import run_folders
from problems.problem import in_catalog
from problems.readers.load import read_definition
from problems.schema.definition import END, Definition


class ProblemFiles:
    """A file counts as it is on disk, or else as its newest run stored it."""

    def __init__(self, runs: Iterable[run_folders.StoredRun]) -> None:
        ordered = sorted(runs, key=lambda run: run.record.created)
        self._newest = {_file_of(run): run for run in ordered}
        self._read = cache(_read)
        self._verdicts: dict[object, bool] = {}

    def still_define(self, run: run_folders.StoredRun) -> bool:
        if (
            key := (_file_of(run), run.record.track, run.record.problem_hash)
        ) not in self._verdicts:
            self._verdicts[key] = self._compare(run)
        return self._verdicts[key]

    def _compare(self, run: run_folders.StoredRun) -> bool:
        record, newest = run.record, self._newest[_file_of(run)]
        path = in_catalog(record.source) or Path(record.source)
        latest, changes = self._read(path, record.changes.get(END)), record.changes
        if latest is None or latest.name != record.problem:
            if (record.track, record.problem_hash) == (
                newest.record.track,
                newest.record.problem_hash,
            ):
                return True
            # Its --param is in what it stored, so both sides get that too.
            latest, changes = (
                self._read(newest.problem_file),
                newest.record.changes | changes,
            )
        if latest is None or (as_run := self._read(run.problem_file)) is None:
            return True
        try:
            return len({d.changed(changes).hash_on(record.track) for d in (as_run, latest)}) == 1
        except ValueError:  # a name is gone, or a value does not fit any more
            return False


def stored_problem(run: run_folders.StoredRun) -> Definition | None:
    return _read(run.problem_file)


def _file_of(run: run_folders.StoredRun) -> tuple[object, ...]:
    return run.folder.parent, run.record.problem, os.path.normpath(run.record.source)


def _read(path: Path, t_end: float | None = None) -> Definition | None:
    with suppress(ValueError, OSError):
        return read_definition(path, t_end)
    return None
