"""The sentence under a table: what to use, and why."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.grouping import grouped
from harness.report.leaderboard import USABLE, Contest, Row
from harness.scores import SCORES
from harness.tracks.registry import TRACKS

NONE, SOLVER = "No verdict", "Use a solver"
#: For the low end of a speed-up. A smaller one is not worth a training.
CLEAR_GAIN = 2.0


class Verdict(NamedTuple):
    #: A few words, which problems may share.
    advice: str
    sentence: str
    #: The numbers behind the choice of a surrogate.
    evidence: str = ""


def verdict(contest: Contest) -> Verdict:
    def error(row: Row) -> float:
        return row.spread(contest.ranked_by).median

    track = TRACKS[contest.rows[0].record.track]
    ranked = [row for row in contest.rows if row.rank and math.isfinite(error(row))]
    if not ranked:
        return Verdict(NONE, "No ranked row has a score.")
    best, usable = ranked[0], [row for row in ranked if error(row) <= USABLE]
    least = f"{error(best):.1e}"
    if not usable and not track.has_yardstick and best.record.stiffness is None:  # measurements
        advice = f"{best.name} is nearest to the readings"
        return Verdict(advice, f"{advice}, at {least} with their noise.", f"error {least}")
    if not usable:
        advice = SOLVER if track.has_yardstick else "Trust none"
        why = f"the most accurate row, {best.name}, is still off by {least}"
        return Verdict(advice, f"{advice}: {why}.")
    if not track.has_yardstick:
        advice = f"Use {best.name}"
        why = "it is the most accurate" if ranked[1:] else "it is the only ranked row"
        return Verdict(advice, f"{advice}: {why}, at {least}.", f"error {least}")

    accuracy = f"{best.name} is the most accurate surrogate, at {least}"
    if contest.ranked_by != track.ranking[0] and track.too_little_tested:
        return Verdict(NONE, f"{NONE}: {accuracy}, but {track.too_little_tested}.")
    faults = "".join(f"; {row.name} {_fault(row)}" for row in usable if _fault(row))
    if not (usable := [row for row in usable if not _fault(row)]):
        return Verdict(SOLVER, f"{SOLVER}: {accuracy}{faults}.")
    timed = [(row, ratio) for row in usable if (ratio := row.median("speedup"))]
    if not timed:
        return Verdict(NONE, f"Nothing was timed against the yardstick; {accuracy}{faults}.")
    fastest, most = max(timed, key=lambda pair: pair[1])
    gains = [(row, ratio) for row, ratio in timed if _low_end(row) >= CLEAR_GAIN]
    if not gains:
        none = "none" if len(timed) == len(usable) else "none that was timed"
        none = "no safe one" if faults else none
        nearest = "it" if fastest is best else f"the nearest, {fastest.name},"
        beats, slowdown = "beats", _two_digits(1 / most)
        pace = "takes as long" if slowdown == "1" else f"takes {slowdown} times as long"
        if most > 1:
            beats, pace = "clearly beats", f"is {_gain(fastest)}"
        return Verdict(
            SOLVER,
            f"{SOLVER}: {accuracy}, but {none} {beats} the fastest solver at its own error, and "
            f"{nearest} {pace}{_proviso(fastest)}{faults}.",
        )
    curves = _Curves([row for row, _ in timed], error)
    unbeaten = (row for row, ratio in gains if ratio >= max(curves.beside(row).values(), default=0))
    fastest = max(gains, key=lambda pair: pair[1])[0]
    chosen = next(unbeaten, fastest)
    count = chosen.median("break_even") or math.inf
    over = f"over {_two_digits(count)} {track.unit[1]}" * math.isfinite(count)
    when = over and f" for {over}, and a solver for fewer"
    gain, cost = _gain(chosen), f"{error(chosen):.1e}"
    rivals = curves.compared_with(chosen) + ("" if chosen is best else f"; {accuracy}")
    if chosen is not fastest:
        rivals += f"; {fastest.name} is {_gain(fastest)}, at {error(fastest):.1e}"
        rivals += _proviso(fastest) + curves.compared_with(fastest)
    return Verdict(
        f"Use {chosen.name}",
        f"Use {chosen.name}{when}: it is {gain} as the fastest solver at an error of {cost}"
        f"{_proviso(chosen)}{rivals}{faults}.",
        f"{gain}, error {cost}{_proviso(chosen)}{over and f', for {over}'}",
    )


class _Curves(NamedTuple):
    """Speed-ups against errors. A method's setting moves it along its curve, so only those at one
    error compare."""

    #: From the most accurate on.
    rows: list[Row]
    error: Callable[[Row], float]

    def beside(self, row: Row) -> dict[str, float]:
        """The speed-up of each other family whose curve reaches this row's error."""
        found, at = {}, self.error(row)
        for name, family in grouped(self.rows, lambda other: other.family).items():
            errors, gains = np.array([(self.error(r), r.median("speedup")) for r in family]).T
            if name != row.family and 0 < errors[0] <= at <= errors[-1]:
                found[name] = math.exp(np.interp(math.log(at), np.log(errors), np.log(gains)))
        return found

    def compared_with(self, row: Row) -> str:
        others = (
            f"{name} would be {_two_digits(gain)} times" for name, gain in self.beside(row).items()
        )
        return f", where {listed} as fast" if (listed := " and ".join(others)) else ""


def _fault(row: Row) -> str:
    """Why it may not be advised, however fast it is."""
    for score in SCORES.values():
        worst = max(run.record.scores.get(score.name, 0) for run in row.runs)
        if score.limit is not None and not worst <= score.limit:
            return f"is not safe, as its {score.name} is {worst:.3g}, over {score.limit:g}"
    return ""


def _low_end(row: Row) -> float:
    return row.median("speedup_low") or row.median("speedup") or 0


def _gain(row: Row) -> str:
    if _low_end(row) <= 1:
        return "no faster within the noise of the timing"
    return f"{_two_digits(row.median('speedup') or 0)} times as fast"


def _proviso(row: Row) -> str:
    unequal = " or ".join(row.mismatches("speedup"))
    return unequal and f" (not at equal error: that solver is {unequal})"


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.15g}"
