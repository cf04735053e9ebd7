"""The `data` command."""

import io
import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from harness.outputs import Kind, replace_file, require_replaceable
from harness.runs import environment
from harness.runs.cases import make_cases
from harness.runs.plan import PROFILES
from harness.text import message
from harness.tracks.outside.arrays import PREDICTED
from harness.tracks.outside.exchange import ABOUT
from harness.tracks.registry import TRACKS
from harness.tracks.track import Arrays, Case, CaseRequest, Exchange
from problems.errors import InputError, require_known
from problems.problem import Problem, load_problem
from problems.schema.definition import TrackName
from problems.schema.values import Conditions

#: Of the data file. Keys may be added within a version.
FORMAT = 1


@dataclass(frozen=True)
class Challenge:
    """What `data` and `score` must agree on."""

    problem: Problem
    #: What --param changed; the problem already has it.
    changes: Conditions
    track: TrackName
    profile: str

    @classmethod
    def named(
        cls, source: str, changes: Conditions, track: str | None, profile: str
    ) -> "Challenge":
        """A problem with one track needs none named."""
        require_known("profile", [profile.lower()], PROFILES)
        require_known("track", [track.lower()] if track else [], TRACKS)
        problem = load_problem(source, changes)
        fitting = [name for name in problem.tracks if not track or name == track.lower()]
        if len(fitting) != 1:
            raise InputError(
                f"{problem.name} is on the track(s) {', '.join(problem.tracks)}; name one of them "
                "with --track."
            )
        return cls(problem, changes, fitting[0], profile.lower())

    @property
    def exchange(self) -> Exchange:
        return TRACKS[self.track].exchange()

    @cached_property
    def case(self) -> Case:
        wanted = TRACKS[self.track], CaseRequest(self.problem, self.profile == "smoke")
        return make_cases([wanted], environment.default_jobs("cpu"))[0]


def data_arrays(challenge: Challenge) -> Arrays:
    """All are numbers: NPZ.jl opens no file with a string in it, so the text is in bytes."""
    case, definition = challenge.case, challenge.problem.definition
    about = {
        "format": FORMAT,
        "problem": definition.name,
        "track": challenge.track,
        "profile": challenge.profile,
        "time_unit": definition.time_unit,
        "unit": definition.unit,
        **challenge.exchange.facts(case),
    }
    text = json.dumps(about, allow_nan=False, indent=1)
    return {ABOUT: np.frombuffer(text.encode(), np.uint8)} | challenge.exchange.arrays(case)


def write_data(challenge: Challenge, path: Path) -> None:
    kind, step = Kind("a data file", _is_data_file), challenge.problem.definition.step
    require_replaceable(path, kind, [Path(step.states.file)] if step and step.states else [])
    np.savez(buffer := io.BytesIO(), **data_arrays(challenge))
    replace_file(path, buffer.getvalue(), kind)
    message(f"Wrote {path}.")


def _is_data_file(path: Path) -> bool:
    """Not if predictions have been added to it."""
    with suppress(BadZipFile, KeyError, zlib.error), ZipFile(path) as archive:
        is_ours = b'{\n "format": ' in archive.read(f"{ABOUT}.npy")
        return is_ours and f"{PREDICTED}.npy" not in archive.namelist()
    return False
