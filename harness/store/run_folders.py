"""A results folder: a subfolder per run, which appears whole or not at all, or a packed line."""

import csv
import hashlib
import json
import os
import re
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.outputs import Kind, removed_on_failure, replace_file, starts_with, writing
from harness.store.migrations import MIGRATIONS, with_optimiser
from harness.store.record import FORMAT_VERSION, Record
from problems.errors import InputError, located

RECORD = "record.json"
PROBLEM = "problem.toml"
WEIGHTS = "weights.safetensors"
PREDICTIONS = "predictions.npz"
LOSS = "loss.csv"
ERRORS = "error_over_time.csv"
PARAMETERS = "parameters.csv"
TRACEBACK = "traceback.txt"

PACK = "runs.jsonl"
#: Beside a pack, with each problem file once.
PACKED_PROBLEMS = "problems"
#: The small files of a run. A pack leaves out the weights and the predictions.
PACKED_FILES = (LOSS, ERRORS, PARAMETERS, TRACEBACK)
TRIALS_KIND = Kind("a table of trials", starts_with(rb"\W?trial\W+seed\W+status\W"))
PACK_KIND = Kind("a pack", starts_with(rb'(.*\n)?{"run": ?"[^"]*", ?"record"'))
PACKED_PROBLEM_KIND = Kind("a stored problem", starts_with(rb'name = "'))


class PackedRun(BaseModel):
    """A line of a pack."""

    run: str
    #: As it was stored, in its own format version.
    record: dict[str, Any]
    problem: str
    files: dict[str, str]


@dataclass(frozen=True)
class StoredRun:
    #: A packed run has none on disk, but is named by it all the same.
    folder: Path
    record: Record
    packed: PackedRun | None = field(default=None, compare=False)

    @property
    def problem_file(self) -> Path:
        if self.packed:
            return self.folder.parent.with_name(PACKED_PROBLEMS) / Path(self.packed.problem).name
        return self.folder / PROBLEM

    def read(self, name: str) -> bytes | None:
        """One of its files, if it has it."""
        if self.packed:
            return self.packed.files[name].encode() if name in self.packed.files else None
        return _content(self.folder / name)

    def constants(self) -> dict[str, tuple[float, float]]:
        """Each fitted one with its standard error. None if nothing was fitted, or can be read."""
        with suppress(OSError, ValueError, csv.Error):
            if (table := self.read(PARAMETERS)) and (self.read(LOSS) or self.record.is_outside):
                _, *rows = csv.reader(table.decode().splitlines())
                return {name: (float(value), float(error)) for name, value, error in rows}
        return {}


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "unnamed"


def is_writable(folder: Path) -> bool:
    with suppress(OSError), tempfile.TemporaryFile(dir=folder):
        return True
    return False


def prepare(results: Path) -> None:
    """Finds out before the training that its results could not be kept."""
    with writing(results):
        probe = results / "runs" / f".{uuid.uuid4().hex}"
        probe.mkdir(parents=True)
        probe.rmdir()


def save_run(results: Path, record: Record, files: Mapping[str, bytes]) -> StoredRun:
    name = f"{slug(record.problem)}_{slug(record.method)}_s{record.seed}_{uuid.uuid4().hex[:8]}"
    draft, folder = results / "runs" / f".{name}", results / "runs" / name
    contents = {**files, RECORD: f"{record.model_dump_json(indent=1)}\n".encode()}
    with writing(results), removed_on_failure(draft):
        draft.mkdir(parents=True)
        for file_name, content in contents.items():
            with (draft / file_name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        draft.rename(folder)
    return StoredRun(folder, record)


def with_notes(run: StoredRun, notes: Mapping[str, str]) -> StoredRun:
    """A copy in a new folder beside it, as a stored run never changes."""
    record = run.record.model_copy(update={"notes": {**run.record.notes, **notes}})
    files = {path.name: path.read_bytes() for path in run.folder.iterdir()}
    return save_run(run.folder.parent.parent, record, files)


def pack(runs: Sequence[StoredRun], results: Path) -> None:
    """Adds the runs to the pack of `results`. Its lines stay as they are, readable or not."""
    names = {run.folder.name for run in _load_pack(results)[0]}
    lines = (_content(results / PACK) or b"").splitlines()
    lines += [_pack_run(run, results) for run in runs if run.folder.name not in names]
    replace_file(results / PACK, b"".join(line + b"\n" for line in lines), PACK_KIND)


def _pack_run(run: StoredRun, results: Path) -> bytes:
    problem = _content(run.problem_file) or b""
    name = f"{slug(run.record.problem)}_{hashlib.sha256(problem).hexdigest()[:12]}.toml"
    if problem:
        replace_file(results / PACKED_PROBLEMS / name, problem, PACKED_PROBLEM_KIND)
    record = run.packed.record if run.packed else json.loads((run.folder / RECORD).read_bytes())
    files = {f: text.decode(errors="replace") for f in PACKED_FILES if (text := run.read(f))}
    line = PackedRun(run=run.folder.name, record=record, problem=name, files=files)
    return line.model_dump_json().encode()


def is_run(folder: Path) -> bool:
    """As against a results folder."""
    return (folder / RECORD).exists() or _packed_as(folder) is not None


def load_run(folder: Path) -> StoredRun:
    if run := _packed_as(folder):
        return run
    path = folder / RECORD
    with located(path):
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"{error.strerror}. Name a folder under runs/.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"damaged: {error}.") from None
        return StoredRun(folder, _record(content))


def load_runs(results: Path) -> tuple[list[StoredRun], list[str]]:
    """The readable runs, and a message for each of the others."""
    runs, faults = _load_pack(results)
    for folder in sorted(results.glob("runs/[!.]*/")):
        try:
            runs.append(load_run(folder))
        except InputError as error:
            faults.append(str(error))
    return runs, faults


def _packed_as(folder: Path) -> StoredRun | None:
    runs = [] if folder.exists() else _load_pack(folder.parent.parent)[0]
    return next((run for run in runs if run.folder == folder), None)


def _load_pack(results: Path) -> tuple[list[StoredRun], list[str]]:
    runs, faults = [], []
    for number, line in enumerate((_content(results / PACK) or b"").splitlines(), 1):
        try:
            with located(f"{results / PACK}, line {number}"):
                packed = PackedRun.model_validate_json(line)
                folder = results / "runs" / Path(packed.run).name
                runs.append(StoredRun(folder, _record(packed.record), packed))
        except InputError as error:
            faults.append(str(error))
    return runs, faults


def _record(content: Any) -> Record:
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"it has format {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade stiffbench."
        )
    try:
        for step in range(version or 1, FORMAT_VERSION):
            content = MIGRATIONS[step](content)
        content = with_optimiser(content)
    except (TypeError, ValueError, KeyError, AttributeError):
        raise InputError("damaged: it is not the record of a run.") from None
    record = Record.model_validate(content)
    if record.status == "ok" and not record.scores.keys() & {"nrmse_major", "nrmse_unseen"}:
        raise InputError("damaged: it has no scores.")
    return record
