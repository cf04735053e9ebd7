"""Every number among the README's findings is that of the published runs."""

import re

import pytest
from samples import ROOT

from harness.report.leaderboard import current_runs, make_tables
from harness.store.run_folders import load_runs

FINDINGS = (ROOT / "README.md").read_text("utf-8").split("## What the results show")[1]
PROSE, TABLE = re.match(r"(.*?)\n(\| track .*?)\n\n", FINDINGS, re.DOTALL).groups()
#: The problems of the table's columns; the step track has flows of the two gases.
COLUMNS = ["rober", "pollu", "h2-ignition", "ch4-ignition"]


def contests_in(folder):
    tables = make_tables(current_runs(load_runs(ROOT / "results" / folder)[0]))
    return {(table.problem, table.track): table.contests[0] for table in tables}


def rows_of(contests):
    """By method and problem: the row, and the score that it is ranked by."""
    found = {}
    for (problem, _), contest in contests.items():
        for row in (row for row in contest.rows if not row.is_skipped):
            error = row.spread(contest.ranked_by).median
            # The leaderboard's PINNs were trained by Adam.
            found.setdefault(row.name.removesuffix(" optimiser=adam"), {})[problem] = row, error
    return found


@pytest.fixture(scope="module")
def raced():
    return contests_in("published/speed")


@pytest.fixture(scope="module")
def contests(raced):
    return raced | contests_in("published")


@pytest.fixture(scope="module")
def rows(contests, raced):
    return rows_of(raced) | rows_of(contests)


def written(error):
    return f"{error:.1e}".replace("e-0", "e-").replace("e+00", "")


def rounded(value):
    return f"{float(f'{value:.2g}'):,.15g}"


def table_rows():
    for line in TABLE.splitlines()[2:]:
        track, method, hints, *cells = (cell.strip(" `") for cell in line.split("|")[1:-1])
        problems = [p.replace("ignition", "stirred") if track == "step" else p for p in COLUMNS]
        yield track, method, hints, dict(zip(problems, cells, strict=True))


def test_each_cell_is_the_score_that_ranks(rows):
    for track, method, hints, cells in table_rows():
        own = rows[method]
        assert cells == {p: written(own[p][1]) if p in own else "" for p in cells}, method
        records = [row.record for row, _ in own.values()]
        assert {record.track for record in records} == {track}
        if track == "solve":
            assert {record.uses_hints for record in records} == {hints == "yes"}, method


def test_the_table_has_each_winner(contests):
    listed = {method for _, method, _, _ in table_rows()}
    shown = {problem for *_, cells in table_rows() for problem in cells}
    for (problem, _), contest in contests.items():
        if problem in shown:
            assert next(row.name for row in contest.rows if row.rank) in listed


def test_the_text_has_no_other_numbers_than_these(rows, raced):
    def error(method, problem):
        return written(rows[method][problem][1])

    def speedup(method, problem):
        return rows_of(raced)[method][problem][0].median("speedup")

    slowdowns = [1 / speedup("elm-pinn", problem) for problem in rows["elm-pinn"]]
    emulators = ("aligned-net", "deeponet", "flow-map", "interpolation", "latent-ode", "mlp")
    small = max(speedup(method, problem) for method in emulators for problem in ("rober", "pollu"))
    in_flames = sorted(speedup("step-net", f"{gas}-flame") for gas in ("h2", "ch4"))
    ozone = rows["step-net"]["cb5-parcels"][0].median("o3_error")
    polynomials = rows_of(contests_in("published/bases"))["collocation"]
    assert round(small) == 2 and "about twice" in PROSE
    claims = [
        f"on ROBER, to {error('stiff-pinn', 'rober')}",
        f"to {written(max(own for _, own in rows['marching-pinn'].values()))} or better",
        f"`collocation` reaches {written(max(own for _, own in polynomials.values()))} or better",
        f"{rounded(min(slowdowns))} to {rounded(max(slowdowns))} times as long",
        f"{error('hybrid-node', 'inhibited-enzyme')}, where the best constant has "
        f"{error('least-squares', 'inhibited-enzyme')}",
        f"`aligned-net` is {rounded(speedup('aligned-net', 'ch4-ignition'))} times as fast",
        f"`isat` is {rounded(speedup('isat', 'ch4-stirred'))} times and the network `step-net` "
        f"{rounded(speedup('step-net', 'ch4-stirred'))} times as fast",
        f"`skeletal`, has {rounded(speedup('skeletal', 'ch4-stirred'))}",
        f"only {' to '.join(map(rounded, in_flames))} times as fast",
        f"ozone to {ozone:.2%}",
    ]
    text = " ".join(re.sub(r"\]\(.*?\)", "]", PROSE).split())
    for claim in claims:
        assert claim in text
        text = text.replace(claim, "")
    assert not re.findall(r".{0,30}\d.{0,30}", text)
