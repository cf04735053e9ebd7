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
    # Those of one mechanism go together, as they share its reference and its generated solver.
    by_mechanism = grouped(whole, _mechanism)
    groups = sorted(by_mechanism.values(), key=lambda group: -_size(group[0]))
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


def _mechanism(wanted: Wanted) -> object:
    """Only a gas takes so long to generate that its problems should wait for each other."""
    problem = wanted[1].problem
    return problem.declared.species if problem.definition.cantera else problem


def _size(wanted: Wanted) -> int:
    return len(wanted[1].problem.declared.species)


def _one_by_one(wanted: Sequence[Wanted]) -> list[Case]:
    return [track.case(request) for track, request in wanted]
