"""What a table shows, as text, whatever its format."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from harness.report.leaderboard import Contest, Row, Spread, Table

#: Scores for which a run that did not finish counts as infinitely wrong.
SCORES = ("nrmse_unseen", "nrmse_major", "nrmse_all", "rmse")
SMOKE_WARNING = "Rows with profile=smoke only show that things are wired; they rank nothing."


def _error(value: float) -> str:
    return f"{value:.1e}"


def _ratio(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.2g}"


def break_even(value: float) -> str | int:
    return "never" if value == math.inf else math.ceil(value)


#: Scores that only some rows have, and how each is written.
EXTRAS: dict[str, Callable[[float], object]] = {
    "nrmse_p99": _error,
    "nrmse_worst": _error,
    "nrmse_outside": _error,
    "delay_error": _error,
    "qss_floor": _error,
    "seconds_per_trajectory": _error,
    "speedup": _ratio,
    "latency": _error,
    "step_speedup": _ratio,
    "break_even": break_even,
}
LABELS = ("parameters", "rank", "method", "settings")
COLUMNS = (*LABELS, *SCORES, *EXTRAS, "seconds", "finished", "device", "notes")


def title(table: Table) -> str:
    return f"{table.problem}, track {table.track}"


def caption(table: Table) -> str:
    rows = table.rows
    scores = " or ".join(dict.fromkeys(contest.ranked_by for contest in table.contests))
    if any(row.record.in_sample for row in rows):
        scores += ", in-sample: nothing was kept from the methods for scoring"
    machines = " / ".join(dict.fromkeys(row.record.hardware for row in rows))
    text = f"Ranked by {scores}. Hardware: {machines}."
    return f"{text} {SMOKE_WARNING}" if any(row.record.profile == "smoke" for row in rows) else text


def cells(table: Table, columns: Sequence[str] = COLUMNS) -> tuple[list[str], list[list[str]]]:
    """Without the columns that are empty in every row."""
    rows = [_row_cells(contest, row) for contest in table.contests for row in contest.rows]
    header = [name for name in columns if any(row[name] for row in rows)]
    return header, [[row[name] for name in header] for row in rows]


def has_score(contest: Contest, row: Row, score: str) -> bool:
    return not row.is_skipped and score in (contest.ranked_by, *SCORES[1:])


def notes(row: Row) -> str:
    found = ["from an earlier version of the code"] if row.is_outdated else []
    said: dict[str, dict[str, None]] = defaultdict(dict)
    for record in (run.record for run in row.runs):
        status = "" if record.status == "ok" else f"{record.status}: "
        found += [f"{status}{record.reason:.200}"] if record.reason else []
        for name, text in record.notes.items():
            said[name][text] = None
    found += [f"{name}: {' or '.join(texts)}" for name, texts in said.items()]
    return "; ".join(dict.fromkeys(found))


def _row_cells(contest: Contest, row: Row) -> dict[str, str]:
    found = dict.fromkeys(COLUMNS, "")
    for score in SCORES:
        if has_score(contest, row, score):
            found[score] = _figure(row.spread(score), with_range=score == contest.ranked_by)
    for score, written in EXTRAS.items():
        if (value := row.median(score)) is not None:
            found[score] = str(written(value))
    seconds = row.seconds
    return found | {
        "parameters": contest.variant,
        "rank": str(row.rank or ""),
        "method": row.record.method,
        "settings": row.settings,
        "seconds": "" if seconds is None else _seconds(seconds),
        "finished": "skipped" if row.is_skipped else f"{len(row.finished)}/{len(row.runs)}",
        "device": "" if row.is_skipped else row.record.device,
        "notes": notes(row),
    }


def _figure(spread: Spread, with_range: bool) -> str:
    median, low, high = map(_error, spread)
    return f"{median} ({low} to {high})" if with_range and low != high else median


def _seconds(value: float) -> str:
    return f"{value:.{min(max(1 - math.floor(math.log10(value or 1)), 0), 4)}f}"
