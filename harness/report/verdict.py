"""The sentence under a table: what to use, and why."""

import math
from typing import NamedTuple

from harness.report.leaderboard import USABLE, Contest, Row
from harness.tracks.registry import TRACKS

NONE, SOLVER = "No verdict", "Use a solver"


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
    speedups = {ratio: row for row in usable if (ratio := row.median("speedup"))}
    if not speedups:
        return Verdict(NONE, f"Nothing was timed against the yardstick; {accuracy}.")
    fastest = speedups[ratio := max(speedups)]
    if ratio <= 1:
        none = "none" if all(row.median("speedup") for row in usable) else "none that was timed"
        nearest = "it" if fastest is best else f"the nearest, {fastest.name},"
        return Verdict(
            SOLVER,
            f"{SOLVER}: {accuracy}, but {none} beats the fastest solver at its own error, and "
            f"{nearest} takes {_two_digits(1 / ratio)} times as long.",
        )
    count = fastest.median("break_even") or math.inf
    over = f"over {_two_digits(count)} {track.unit[1]}" * math.isfinite(count)
    when = over and f" for {over}, and a solver for fewer"
    gain, cost = f"{_two_digits(ratio)} times as fast", f"{error(fastest):.1e}"
    return Verdict(
        f"Use {fastest.name}",
        f"Use {fastest.name}{when}: it is {gain} as the fastest solver at an error of {cost}"
        + (", and the most accurate surrogate." if fastest is best else f"; {accuracy}."),
        f"{gain}, error {cost}{over and f', for {over}'}",
    )


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.15g}"
