"""Every number among the README's findings is that of the published runs."""

import re

import pytest
from samples import ROOT

from harness.report.leaderboard import current_runs, make_tables
from harness.store.run_folders import load_runs

OPENING, FINDINGS = (ROOT / "README.md").read_text("utf-8").split("## What the results show")
PROSE, TABLE = re.match(r"(.*?)\n(\| track .*?)\n\n", FINDINGS, re.DOTALL).groups()
#: The problems of the table's columns; the step track has flows of the two gases.
COLUMNS = ["rober", "pollu", "h2-ignition", "ch4-ignition"]


@pytest.fixture(scope="module")
def contests():
    tables = make_tables(current_runs(load_runs(ROOT / "results" / "published")[0]))
    return {(table.problem, table.track): table.contests[0] for table in tables}


@pytest.fixture(scope="module")
def rows(contests):
    """By method and problem: the row, and the score that it is ranked by."""
    found = {}
    for (problem, _), contest in contests.items():
        for row in (row for row in contest.rows if not row.is_skipped):
            found.setdefault(row.name, {})[problem] = row, row.spread(contest.ranked_by).median
    return found


def written(error):
    return f"{error:.1e}".replace("e-0", "e-").replace("e+00", "")


def rounded(value):
    return f"{float(f'{value:.2g}'):,.15g}"


def table_rows():
    for line in TABLE.splitlines()[2:]:
        track, method, hints, *cells = (cell.strip(" `") for cell in line.split("|")[1:-1])
        problems = [p.replace("ignition", "stirred") if track == "step" else p for p in COLUMNS]
        yield track, method, hints, dict(zip(problems, cells, strict=True))


def test_the_first_run_shows_its_methods_and_their_errors(rows):
    (command,) = re.findall(r"stiffbench run --problem rober --method .*", OPENING)
    shown = dict(re.findall(r"^\| `(.*?)` \|.*\| (\S+) \|$", OPENING, re.MULTILINE))
    methods = re.findall(r"--method (\S+)", command)
    assert shown == {method: written(rows[method]["rober"][1]) for method in methods}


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


def test_the_text_has_no_other_numbers_than_these(rows):
    def error(method, problem):
        return written(rows[method][problem][1])

    def speedup(method, problem):
        return rows[method][problem][0].median("speedup")

    def worst(method):
        return written(max(own for _, own in rows[method].values()))

    def best_emulator(problem):
        emulators = ("aligned-net", "deeponet", "flow-map", "interpolation", "latent-ode", "mlp")
        return rounded(max(speedup(method, problem) for method in emulators))

    slowdowns = [1 / speedup("elm-pinn", problem) for problem in rows["elm-pinn"]]
    in_flames = sorted(speedup("step-net", f"{gas}-flame") for gas in ("h2", "ch4"))
    ozone = rows["step-net"]["cb5-parcels"][0].median("o3_error")
    claims = [
        f"`marching-pinn`, to {worst('marching-pinn')} or better",
        f"`collocation` reaches {worst('collocation')} or better",
        f"{best_emulator('rober')} on ROBER and {best_emulator('pollu')} on POLLU",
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
