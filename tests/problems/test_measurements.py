import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import chain_solution

from problems.data.observations import learn_task
from problems.errors import InputError
from problems.problem import load_problem
from problems.readers.tables.measurements import read_measurements

PROBLEM = """t_end = 10
time_unit = "min"
reactions = [{ equation = "A -> B", k = "k1" }, { equation = "B -> C", k = 0.5 }]
species = { A = 1, B = 0, C = 0 }
[learn]
unknown = { k1 = 3 }
"""
CLEAN = "t,A,C\n0.5,0.61,-0.01\n1,,0.15\n1,0.37,0.16\n4.25,0.02,0.77\n"


@pytest.fixture
def measured(tmp_path):
    def write(text, more=""):
        (tmp_path / "data.csv").write_bytes(text.encode())
        (tmp_path / "mine.toml").write_text(f'{PROBLEM}data = "data.csv"\n{more}')
        return tmp_path / "mine.toml"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        "Run 7, by A\n\n" + CLEAN.replace("\n1,", "\n,,\n1,"),
        CLEAN.replace("t,A,C", "Time (min),a [mM],c / mM"),
        CLEAN.replace("t,A,C\n", "TIME,[A],[C]\nminutes,mM,mM\n"),
        CLEAN.replace(",,", ",n/a,").replace("-", "\u2212"),
        "C,note,t,A\n0.77,last,4.25,0.02\n0.16,,1,0.37\n0.15,,1,\n-0.01,,0.5,0.61",
    ],
)
def test_a_table_as_spreadsheets_save_it_gives_the_same_readings(measured, text):
    (experiment,) = learn_task(load_problem(measured(text, "holdout = 0"))).experiments
    np.testing.assert_array_equal(experiment.times, [0.5, 1, 1, 4.25])
    expected = [[0.61, -0.01], [0.37, 0.16], [np.nan, 0.15], [0.02, 0.77]]
    np.testing.assert_array_equal(experiment.observations, np.insert(expected, 1, np.nan, axis=1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line is a header"),
        ("A,C\n1,2\n", "no time column"),
        ("t,A,D\n1,2,3\n", "unknown column 'D'"),
        ("t,A,A\n1,2,3\n", "two columns"),
        ("t,A\n1,0,5\n", "line 2 has 3 cells"),
        ("t,A\n1,<0.01\n", "line 2, column A"),
        ("t\tA\n1\t1,230\n", "'1,230' is unclear"),
        ("t (h),A\n1,2\n", "time_unit is min"),
        ("t,A\n99,2\n", "outside the span"),
        ("t,A\n,2\n", "no time"),
        ("t,A\n1,2\n#DIV/0!,3\n", "line 3, column t"),
        pytest.param("t,A\n" + "1,2\n" * 200_000, "300,000 cells", id="huge"),
    ],
)
def test_an_unclear_table_gets_a_message_with_the_cause(cli, measured, text, cause):
    message = cli("inspect", measured(text)).refusal()
    assert "data.csv" in message
    assert cause in message


@given(st.lists(st.sampled_from([*'tAaC,;\t\n\n" .-e#()01', "time", "nan", "1e999"]), max_size=40))
def test_any_table_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("".join(pieces))
    with contextlib.suppress(InputError):
        columns = read_measurements(path, load_problem("rober").definition)
        assert len(set(map(len, columns.values()))) == 1
        assert np.isfinite(columns["t"]).all()


def test_held_out_readings_and_their_repeats_never_reach_the_task(measured):
    times = np.repeat(np.arange(1.0, 11), 2)
    rows = np.column_stack([times, chain_solution(times)]).tolist()
    problem = load_problem(measured("t,A,B,C\n" + "\n".join(",".join(map(str, r)) for r in rows)))
    held, given = problem.observations.unseen.times, learn_task(problem).experiments[0].times
    assert (len(held), len(given)) == (4, 16)
    assert not set(held) & set(given)


def test_without_true_values_there_is_no_reference(cli, measured):
    path = measured(CLEAN)
    assert "k1 is unknown" in cli("reference", path, "--times", "1").refusal()
    assert cli("reference", path, "--times=1", "--param=k1=1").csv().A[0] == pytest.approx(1 / np.e)
    assert json.loads(cli("inspect", path, "--json").out)["guessed"] == {"k1": 3}
    assert "nothing to run" in cli("run", "--problem", path, "--method", "pinn").refusal()


def test_sampled_noise_is_seeded_and_unobserved_species_are_empty(problem_from):
    def readings(seed):
        more = f'noise = 0.02\nseed = {seed}\nobserved = ["A"]\n[parameters]\nk1 = 1'
        return learn_task(problem_from(PROBLEM + more)).experiments[0]

    first = readings(1)
    np.testing.assert_array_equal(first.observations, readings(1).observations)
    assert (first.observations[:, 0] != readings(2).observations[:, 0]).all()
    assert np.isnan(first.observations[:, 1:]).all()
    assert np.std(first.observations[:, 0] / np.exp(-first.times)) == pytest.approx(0.02, rel=0.25)
