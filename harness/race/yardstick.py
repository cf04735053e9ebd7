"""The yardstick: the fastest solver at a surrogate's own error, in the same process and thread."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.race.curve import CLOSE, RELIABLE, Job, Match, WorkCurve
from harness.race.stopwatch import Lap, Stopwatch
from harness.store.record import CurvePoint, RaceRecord
from problems.solvers.batches import generate_solver
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import CVODE
from problems.solvers.work import SolverError

SOLVERS = (*SCHEMES, CVODE)
#: The ending of the scores against CVODE alone, which is what papers compare with.
QUOTED = "_cvode"
#: So many of the generated solver's matches run against the surrogate.
FINALISTS = 3
#: Of the rounds' ratios: the quantiles that are the low end, the speed-up and the high end.
QUANTILES = (0.1, 0.5, 0.9)


class Rival(NamedTuple):
    match: Match
    seconds: float
    #: Its time over the surrogate's, at the `QUANTILES`.
    ratios: list[float]


@dataclass(frozen=True)
class RaceResult:
    #: The surrogate's, per row.
    seconds: float
    #: By the ending of their scores' names. The plain names are for the fastest of all.
    rivals: dict[str, Rival]
    curve: list[CurvePoint]

    def speedups(self, record: RaceRecord, name: str) -> dict[str, float]:
        """Those that are not at equal error are noted in the record."""
        named = {name + ending: rival for ending, rival in self.rivals.items()}
        record.mismatches |= {n: r.match.mismatch for n, r in named.items() if r.match.mismatch}
        return {name: rival.ratios[1] for name, rival in named.items()}

    def scores(self, record: RaceRecord, investment: float | None = None) -> dict[str, float]:
        """`investment` has the seconds for the surrogate's data and training."""
        scores, record.curve = self.speedups(record, "speedup"), self.curve
        for ending, ((setting, *_), seconds, (low, _, high)) in self.rivals.items():
            scores[f"solver_seconds{ending}"] = seconds
            scores["solver_steps" if setting.steps else f"solver_rtol{ending}"] = (
                setting.steps or setting.rtol
            )
            if investment is not None:
                saving = seconds - self.seconds
                count = math.ceil(investment / saving) if saving > 0 else math.inf
                scores[f"break_even{ending}"] = count
            if not ending:
                record.scheme = setting.scheme
                scores |= {"speedup_low": low, "speedup_high": high}
        return scores


def race(
    stopwatch: Stopwatch, lap: Lap, job: Job, cvode_job: Job | None = None, with_curve: bool = False
) -> RaceResult:
    """`lap` times the surrogate. CVODE is slow, so it may be given a shorter job."""
    schemes = [name for name in SOLVERS if name != CVODE]
    if schemes and not generate_solver(job.model, RELIABLE, RELIABLE * job.sizes):  # too large
        schemes = []
    generated = WorkCurve(job, schemes, stopwatch)
    cvode = WorkCurve(cvode_job or job, [CVODE] * (CVODE in SOLVERS), stopwatch)
    with silenced():
        matches = generated.matches()
        entries = [(generated, match) for match in matches[:FINALISTS]]
        entries += [(cvode, match) for match in cvode.matches()[:1]]
        points = generated.points(matches) if with_curve else []
        standings = [(match.is_less_accurate, match.seconds) for _, match in entries]
        is_less_accurate, fastest = min(standings, default=(True, math.inf))
        laps = [_lap(curve, match) for curve, match in entries]
        # One that cannot win is timed once.
        is_close = [standing <= (is_less_accurate, CLOSE**2 * fastest) for standing in standings]
        laps = [each if close else cache(each) for each, close in zip(laps, is_close, strict=True)]
        ours, *theirs = stopwatch.in_turn([lap, *laps])
    rivals = [
        Rival(match, float(np.nanmedian(times)), np.nanquantile(times / ours, QUANTILES).tolist())
        for (_, match), times in zip(entries, theirs, strict=True)
        if not np.isnan(times).all()
    ]
    rivals.sort(key=lambda rival: (rival.match.is_less_accurate, rival.ratios[1]))
    groups = {"": rivals, QUOTED: [r for r in rivals if r.match.setting.scheme == CVODE]}
    named = {ending: group[0] for ending, group in groups.items() if group}
    if points and rivals:  # the surrogate's point is at the curve's pace
        points.insert(0, CurvePoint("", rivals[0].match.seconds / rivals[0].ratios[1], job.target))
    return RaceResult(float(np.median(ours)), named, points)


def _lap(curve: WorkCurve, match: Match) -> Lap:
    """NaN in a round in which the solver fails."""
    prepared = cache(lambda: curve.stopwatch.lap_of(curve.solver(match.setting), curve.job.load))

    def lap() -> float:
        try:
            return prepared()()
        except SolverError:
            return math.nan

    return lap


@contextmanager
def silenced() -> Iterator[None]:
    """At a tolerance that is too loose, SUNDIALS prints pages of warnings, past Python."""
    saved, nowhere = {stream: os.dup(stream) for stream in (1, 2)}, os.open(os.devnull, os.O_WRONLY)
    try:
        for stream in saved:
            os.dup2(nowhere, stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
        os.close(nowhere)
