"""Every score: what it means, how it is written, and where it shows. A track computes it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from harness.store.migrations import FORMAT_2, RACED


class Shown(Enum):
    #: In leaderboards, with its range over seeds. A run that did not finish is infinitely wrong.
    WITH_RANGE = auto()
    #: In leaderboards, as the median of the finished runs that have it.
    AS_MEDIAN = auto()
    #: Only in runs.csv, which has them all.
    PER_RUN = auto()


def _scientific(value: float) -> str:
    return f"{value:.1e}"


def _ratio(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.2g}"


def _count(value: float) -> str | int:
    return "never" if value == math.inf else math.ceil(value)


@dataclass(frozen=True)
class Score:
    name: str
    meaning: str
    shown: Shown = Shown.PER_RUN
    #: For people, and in CSV.
    written: Callable[[float], object] = _scientific
    exact: Callable[[float], object] = float
    #: A narrow terminal leaves out the lowest first. Those that are always needed fit a LaTeX page.
    need: float = math.inf
    #: Whether `verify` compares it.
    repeats: bool = False
    #: No verdict advises a row that is above this on any seed.
    limit: float | None = None


RANGE, MEDIAN = Shown.WITH_RANGE, Shown.AS_MEDIAN

# fmt: off
SCORES = {score.name: score for score in (
    Score("nrmse_flow", "nrmse_major of the particles, with it in the loop", RANGE, repeats=True),
    Score("nrmse_change", "one step's RMSE over the true change", RANGE, need=9, repeats=True),
    Score("nrmse_unseen", "nrmse_major on what was kept from the method", RANGE, repeats=True),
    Score("nrmse_major", "the worst major species' RMSE over its peak", RANGE, repeats=True),
    Score("nrmse_all", "the worst species' RMSE over its peak", RANGE, need=2, repeats=True),
    Score("rmse", "root mean square error", RANGE, need=1),
    Score("validation_error", "what `tune` goes by: the error on data that no test score uses"),
    Score("relative_l2", "the norm of the error over that of the reference"),
    Score("log10_error", "root mean square error of log10 y"),
    Score("conservation_error", "the largest drift of a conservation law, over its total"),
    Score("most_negative", "the lowest predicted value, or 0"),
    Score("sum_of_squares", "over the fitted readings, unweighted"),
    Score("negative_log_likelihood", "of the fitted readings", MEDIAN, "{:.3f}".format, need=12),
    Score("nrmse_between", "nrmse_major between the examples' times", MEDIAN, repeats=True),
    Score("nrmse_p99", "the 99th percentile of single trajectories' errors", MEDIAN, need=5),
    Score("nrmse_worst", "the largest of single trajectories' errors", MEDIAN, need=11),
    Score("nrmse_outside", "nrmse_major just outside the range", MEDIAN, need=8, repeats=True),
    Score("delay_error", "the median relative error of the ignition delay", MEDIAN, need=6),
    Score("qss_floor", "nrmse_major of the reduced system, solved accurately", MEDIAN, need=9),
    Score("temperature_rmse", "in the loop, in K, over particles and steps", MEDIAN, _ratio),
    Score("flame_speed_error", "relative, in the worst flame", MEDIAN, need=10, repeats=True),
    Score("temperature_worst", "in a flame, in K, the largest error", MEDIAN, _ratio, need=9.5),
    Score("temperature_worst_off_design", "the same in flames that it was not trained for",
          MEDIAN, _ratio, need=11, limit=10),
    Score("o3_error", "in parcels, the RMSE of O3 over its RMS", MEDIAN, need=10, repeats=True),
    Score("no2_error", "the same for NO2", MEDIAN, need=6.5),
    Score("oh_error", "the same for OH", MEDIAN, need=6),
    Score("parcel_worst", "nrmse_flow of the worst parcel, by its own peaks", MEDIAN, need=5),
    Score("parcel_worst_off_design", "the same in parcels that it was not trained for",
          MEDIAN, need=11, limit=0.1),
    Score("fallback_share", "of the cells, those handed to the solver", MEDIAN, need=8),
    Score("seconds_per_cell", "for one step in a large batch, with all it needs", MEDIAN, need=7),
    Score("seconds_per_trajectory", "in a large batch", MEDIAN, need=7),
    Score("speedup", "the yardstick's time over its own, at equal error", MEDIAN, _ratio),
    Score("speedup_low", "the low end of speedup over the rounds", MEDIAN, _ratio, need=7.5),
    Score("speedup_high", "the high end of speedup over the rounds", MEDIAN, _ratio, need=2.5),
    Score("speedup_cvode", "the same against CVODE alone", MEDIAN, _ratio, need=4.5),
    Score("latency", "seconds for a single query", MEDIAN, need=3),
    Score("step_speedup", "speedup of one step, against a restart", MEDIAN, _ratio, need=4),
    Score("break_even", "trajectories or cells until it pays off", MEDIAN, _count, _count),
    Score("delay_error_worst", "the largest relative error of the ignition delay"),
    Score("mean_temperature_rmse", "in the loop, in K, of a reactor's mean temperature"),
    Score("flame_speed", "in m/s, the mean of the test flames"),
    Score("co_peak_error", "the relative error of CO's peak, in the worst flame"),
    Score("oh_peak_error", "the same for OH"),
    Score("no_peak_error", "the same for NO"),
    Score("fallback_share_off_design", "fallback_share in the flow that it was not trained for"),
    Score("element_drift", "in the loop, the largest drift of an element or law, over its total"),
    Score("enthalpy_drift", "in the loop, the largest drift of a particle's enthalpy, in K"),
    Score("error_growth", "nrmse_flow in the flow's last quarter, over that in its second"),
    Score("seconds_per_step", "for one step of a flow map, in a large batch"),
    Score("solver_seconds", "the yardstick's time per trajectory or cell"),
    Score("solver_rtol", "the yardstick's relative tolerance"),
    Score("solver_steps", "the yardstick's fixed number of steps, in place of a tolerance"),
    Score("solver_seconds_cvode", "CVODE's time per trajectory or cell, at equal error"),
    Score("solver_rtol_cvode", "CVODE's relative tolerance"),
    Score("step_speedup_cvode", "step_speedup against CVODE alone"),
    Score("break_even_cvode", "break_even against CVODE alone", exact=_count),
    Score("data_seconds", "CPU time for the training and validation examples"),
)}
# fmt: on
SCORES |= {
    name: Score(name, f"{like} against an earlier, slower yardstick", exact=SCORES[like].exact)
    for like in RACED
    for name in [like + FORMAT_2]
}


def shown_as(shown: Shown) -> list[Score]:
    return [score for score in SCORES.values() if score.shown is shown]
