"""Makes the cases of a plan, on all cores."""

from collections.abc import Sequence
from functools import partial

from harness.execution.processes import in_parallel
from harness.report.leaderboard import grouped
from harness.tracks.track import Case, Order, Track

Wanted = tuple[Track, Order]


def make_cases(wanted: Sequence[Wanted], jobs: int) -> list[Case]:
    distinct = dict.fromkeys(wanted)
    light = [(t, order) for t, order in distinct if order.is_smoke or not t.spreads_its_work]
    # Those of one problem go together, as they share its reference solution.
    groups = list(grouped(light, lambda pair: pair[1].problem).values())
    made = in_parallel(_one_by_one, [(group,) for group in groups], jobs)
    cases = {
        pair: case
        for group in zip(groups, made, strict=True)
        for pair, case in zip(*group, strict=True)
    }
    for track, order in distinct:
        if (track, order) not in cases:
            cases[track, order] = track.case(order, partial(in_parallel, jobs=jobs))
    return [cases[pair] for pair in wanted]


def _one_by_one(wanted: Sequence[Wanted]) -> list[Case]:
    return [track.case(order) for track, order in wanted]
