"""Makes the cases of a plan, on all cores."""

from collections.abc import Sequence
from functools import partial

from harness.grouping import grouped
from harness.processes import in_parallel
from harness.tracks.track import Case, CaseRequest, Track

Wanted = tuple[Track, CaseRequest]

#: With so many cases for each core, whole cases keep all of them busy, and none need be split.
ENOUGH_PER_CORE = 4


def make_cases(wanted: Sequence[Wanted], jobs: int) -> list[Case]:
    distinct = dict.fromkeys(wanted)
    are_many = len(distinct) >= ENOUGH_PER_CORE * jobs
    whole = [(t, r) for t, r in distinct if are_many or r.is_smoke or not t.spreads_its_work]
    groups = _in_order(whole)
    made = in_parallel(_one_by_one, [(group,) for group in groups], jobs)
    cases = {
        pair: case
        for group in zip(groups, made, strict=True)
        for pair, case in zip(*group, strict=True)
    }
    for track, request in distinct:
        if (track, request) not in cases:
            cases[track, request] = track.case(request, partial(in_parallel, jobs=jobs))
    return [cases[pair] for pair in wanted]


def _in_order(wanted: Sequence[Wanted]) -> list[list[Wanted]]:
    """By problem, whose cases share its reference, and the largest first.

    A mechanism's further problems come last, by when its generated solver is in the cache.
    """
    by_problem = grouped(wanted, lambda pair: pair[1].problem)
    problems = sorted(by_problem, key=lambda problem: -len(problem.declared.species))
    mechanisms = grouped(problems, lambda problem: problem.declared.species).values()
    first, further = [same[0] for same in mechanisms], [p for same in mechanisms for p in same[1:]]
    return [by_problem[problem] for problem in first + further]


def _one_by_one(wanted: Sequence[Wanted]) -> list[Case]:
    return [track.case(request) for track, request in wanted]
