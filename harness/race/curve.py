"""A job's curve of error against work. Each point is made when a run first needs it, and cached."""

import hashlib
import math
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.race.stopwatch import Call, Stopwatch, Workload
from harness.store.record import CurvePoint, Mismatch
from problems.cache import cached
from problems.kinetics.system import Model
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.work import SolverError

#: Relative tolerances. Beyond the first, a solver accepts whatever step it tries.
RTOLS = (10.0, 1.0, 0.3, *(10 ** -np.arange(1, 12.1, 0.25)).tolist())
#: Above this one a solver may flounder, so its time says nothing of tighter ones.
RELIABLE = 0.1
#: For a scheme with no error control: its steps, and the tolerance and floor of its fallback.
STEPS, FALLBACK = sorted({round(2 ** (half / 2)) for half in range(25)}), (1e-2, 1e-2)
#: A solver whose error is as large as the values does not work.
WILD = 1.0
#: Cached times are rough: a setting within this factor of the fastest may yet win.
CLOSE = 1.3
#: Rows in the batch that gives such a time. CVODE has no lanes to fill, and gets few.
ROUGH_ROWS, FEW_ROWS = 48, 3
#: Of the setting that is timed before and after each.
GAUGE_RTOL = 1e-3
#: Errors that differ by this share are equal.
ROUNDING = 1e-3


class Setting(NamedTuple):
    scheme: str
    rtol: float
    #: The share of a species' typical size below which its tolerance is absolute.
    floor: float
    first_step: float | None = None
    #: None for a scheme with error control.
    steps: int | None = None

    @property
    def coarseness(self) -> float:
        return self.rtol / (self.steps or 1)


class Match(NamedTuple):
    setting: Setting
    seconds: float
    mismatch: Mismatch | None

    @property
    def is_less_accurate(self) -> bool:
        return self.mismatch == "less accurate"


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a surrogate has done, and the solvers do too."""

    #: Settles every solver's error, but for the code.
    key: str
    model: Model
    solver: Callable[[SolverSettings], Call]
    load: Workload
    #: Of a solver. Once that is above the given limit, a lower bound will do.
    error_of: Callable[[Call, float], float]
    #: The surrogate's error, by the same measure.
    target: float
    #: Of the species, for the absolute tolerances.
    sizes: np.ndarray
    #: The floors and first steps to try, the likeliest first.
    variants: Sequence[tuple[float, float | None]]
    #: Below this tolerance, errors cannot be compared.
    tightest: float = 0.0


class WorkCurve:
    def __init__(self, job: Job, schemes: Sequence[str], stopwatch: Stopwatch) -> None:
        self.job, self.schemes, self.stopwatch = job, schemes, stopwatch
        self.solver, self.seconds = cache(self._solver), cache(self._seconds)

    def matches(self) -> list[Match]:
        """Each ladder's cheapest setting that is as accurate, or else the tightest. Best first."""
        found: list[Match] = []
        for ladder in self._ladders(self.job.variants[: 1 if self.stopwatch.is_smoke else None]):
            fastest = min((m.seconds for m in found if not m.is_less_accurate), default=math.inf)
            # Steps of first order do not reach an error that the other schemes missed.
            if fastest < math.inf or not ladder[0].steps:
                found += filter(None, [self._match(ladder, CLOSE * fastest)])
        return sorted(found, key=lambda match: (match.is_less_accurate, match.seconds))

    def points(self, matches: Sequence[Match]) -> list[CurvePoint]:
        """Those of the matches, and a few of each scheme, until it has passed the target."""
        settings = []
        for ladder in () if self.stopwatch.is_smoke else self._ladders(self.job.variants[:1]):
            for setting in ladder[:4:3] if ladder[0].steps else ladder[3::8]:
                settings.append(setting)
                if self._error(setting, WILD) <= self.job.target:
                    break
        return [
            CurvePoint(setting.scheme, self.seconds(setting), error)
            for setting in dict.fromkeys([*settings, *(match.setting for match in matches)])
            if (error := self._error(setting, WILD)) < WILD and self.seconds(setting) < math.inf
        ]

    def _ladders(self, variants: Sequence[tuple[float, float | None]]) -> Iterator[list[Setting]]:
        """Each has settings that get finer."""
        rtols = RTOLS[3::4] if self.stopwatch.is_smoke else RTOLS
        for variant in variants:
            for scheme in self.schemes:
                if SolverSettings(1, self.job.sizes, scheme).has_error_control:
                    yield [Setting(scheme, r, *variant) for r in rtols if r >= self.job.tightest]
                elif variant == variants[0]:
                    yield [Setting(scheme, *FALLBACK, steps=steps) for steps in STEPS]

    def _match(self, ladder: Sequence[Setting], slowest: float) -> Match | None:
        """A time costs less than an error, so settings beyond `slowest` are only timed.

        One decade past such a setting or a match is tried too, as it may reject fewer steps.
        """
        target, coarsest, is_ending = self.job.target * (1 + ROUNDING), math.inf, False
        match, tightest, is_bracketed = None, None, False
        for setting in ladder:
            if setting.coarseness > 1.01 * coarsest:
                continue
            coarsest = setting.coarseness / 10
            if slowest < math.inf and self.seconds(setting) > slowest:
                if setting.rtol > 1.01 * RELIABLE:
                    coarsest = max(coarsest, RELIABLE)
                elif is_ending:
                    break
                else:
                    is_ending = True
                continue
            error = self._error(setting, target)
            if error <= target and error < math.inf and self.seconds(setting) < math.inf:
                is_level = is_bracketed or error >= target * (1 - 2 * ROUNDING)
                match = Match(setting, self.seconds(setting), None if is_level else "more accurate")
                slowest, is_ending = match.seconds / CLOSE**0.5, True
            elif target < error < WILD:
                tightest, is_bracketed = setting, True
                # An error falls more slowly than the tolerance's square, so none between will do.
                coarsest = max(coarsest, setting.coarseness * math.sqrt(target / error))
            else:
                coarsest = setting.coarseness
        if slowest == math.inf and tightest and self.seconds(tightest) < math.inf:
            return Match(tightest, self.seconds(tightest), "less accurate")
        return match

    def _solver(self, setting: Setting) -> Call:
        scheme, rtol, floor, first_step, steps = setting
        atol = rtol * floor * self.job.sizes
        return self.job.solver(SolverSettings(rtol, atol, scheme, steps or 1, first_step))

    def _error(self, setting: Setting, target: float) -> float:
        """Or a lower bound that is above the target."""

        def measured() -> np.ndarray:
            self.stopwatch.keep_alive()
            try:
                return np.array([self.job.error_of(self.solver(setting), target), target])
            except SolverError:
                return np.full(2, math.inf)

        def will_do(found: np.ndarray) -> bool:
            error, limit = found
            return bool(error <= limit or error > target)

        return float(self._cached(f"error {setting}", measured, will_do)[0])

    def _seconds(self, setting: Setting) -> float:
        """Per row, at the pace that the machine had when the curve was begun."""

        def measured() -> np.ndarray:
            try:
                before = self._slowdown()
                seconds = self._timed(setting, FEW_ROWS if setting.scheme == CVODE else ROUGH_ROWS)
                return np.array(seconds / math.sqrt(before * self._slowdown()))
            except SolverError:
                return np.array(math.inf)

        return float(self._cached_time(str(setting), measured))

    def _slowdown(self) -> float:
        """Even CPU time varies with a core's other load, which one setting serves to gauge."""
        if self.stopwatch.is_smoke or self.schemes[0] == CVODE:
            return 1.0
        try:
            gauge = Setting(self.schemes[0], GAUGE_RTOL, *self.job.variants[0])
            now = self._timed(gauge, FEW_ROWS)
        except SolverError:
            return 1.0
        return now / float(self._cached_time("gauge", lambda: np.array(now)))

    def _timed(self, setting: Setting, rows: int) -> float:
        """A new stopwatch draws the same rows for every setting."""
        stopwatch = Stopwatch(self.stopwatch.is_smoke, self.stopwatch.keep_alive)
        load = self.job.load
        if stopwatch.is_smoke:  # one cold call will do
            rows = min(FEW_ROWS, load.largest_batch)
            return stopwatch.once(self.solver(setting), load.draw(stopwatch.random, rows)) / rows
        rows = load.nearest_batch(rows)
        load = load._replace(smallest_batch=rows, largest_batch=rows)
        return stopwatch.best_batch(self.solver(setting), load)[0]

    def _cached_time(self, what: str, measured: Callable[[], np.ndarray]) -> np.ndarray:
        return self._cached(
            f"{what} on {platform.node()}, smoke {self.stopwatch.is_smoke}", measured
        )

    def _cached(self, what: str, *arguments: Callable[..., Any]) -> np.ndarray:
        return cached(f"{what} {self.job.key} {_code_version()}", np.empty(0), *arguments)


@cache
def _code_version() -> str:
    """Of the race, and of the tracks, which measure the errors."""
    harness = Path(__file__).parents[1]
    paths = sorted(path for part in ("race", "tracks") for path in (harness / part).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()
