import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import chain_solution

from problems.data.observations import learn_task, observe
from problems.errors import InputError
from problems.problem import load_problem
from problems.readers.files import decoded
from problems.readers.tables.measurements import read_conditions, read_measurements
from problems.readers.tables.units import Units
from problems.schema.definition import Definition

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
    def write(text, more="", encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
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
        ("t,A\n1,0,5\n", "line 2 has 3 cells"),
        ("t\tA\n1\t1,230\n", "'1,230' is unclear"),
        ("t,A\n1,0.01 mM\n", "line 2, column A"),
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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Run 1\nt,A\n1,2\n\nRun 2\nt,A\n1,3\n", "line 6 is a second header"),
        ("t,A\n1,2\nt,C,A\n2,3,4\n", "line 2 holds numbers, above the header in line 3"),
        ("t;A\n1;2\nt,C,A\n2,3,4\n", "line 2 holds numbers"),
        ("t,A,C\n1,2,3\n\nhalf-lives\nt,C,A\n2,3,4\n", "line 5 is a second header"),
        ("t,A,C\nt,C,A\n2,3,4\n", "line 2 is a second header"),
        ("# t A C\n1 2 3\n# t C A\n2 3 4\n", "line 3 is a second header"),
        ("0.5,1\nt,A\n1,2\n", "line 1 holds numbers"),
        ("t,A\n1,2\nmean,2\n", "line 3, column t"),
        ("t,A\n<1,<2\n2,3\n", "line 2, column t"),
        ('t,A,note\n1,2,"cloudy\n2,3,\n', "line 2 opens a quote"),
        ('t,A,note\n1,2,"cloudy\n2,3,tube of 5"\n3,4,\n', "line 2 opens a quote"),
        ('note,t,A\n,1,2\n"cloudy,2,3', "line 3 opens a quote"),
        ('t,A,"note\n1,2,x"\n2,3,\n', "line 1 opens a quote"),
        ("id,t,A\nblank,1,2\n#2,2,3\n", "line 3 may be a comment"),
        ("t;A\n1;930\n2;1.000\n", "line 3: '1.000' is unclear"),
        ("t;A\n1;930\n2;1,000\n", "line 3: '1,000' is unclear"),
        ("t\tA\n1\t2.500\n", "line 2: '2.500' is unclear"),
        ("t;A\n0,5;1.000\n", "'0,5' stands beside '1.000'"),
        *((f"t,{ratio}\n1,2\n", "unknown column") for ratio in ("A/B", "A/A0", "[A]/[C]")),
        ("t,A (mM),C (µM)\n1,2,3\n", "is in µM, but 'A (mM)' in data.csv is in mM"),
        ("t,A,C\nmin,mM,mm\n1,2,3\n", "is in mm, but"),
        ("t,A (M),C (m)\n1,2,3\n", "is in m, but"),
        ("PK\3\4\0\0", "workbook"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(measured, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_problem(measured(text))


@pytest.mark.parametrize(
    "text",
    [
        "t,A,C\n1,1.250,2.125\n",
        "t;A;C\n1;1,250;2,125\n",
        "t;A;C\n1.0;1.250;2.125\n",
        "t,A,C\n#t,C,A\n1,1.25,2.125\n",
        "#t,C,A,B\nt,A,C\n1,1.25,2.125\n# 2,3,4\n",
        '# A -> B -> C, "first try\nt,A,C\n1,1.25,2.125\n',
        "A -> B -> C -> A\nRun,7\nt,A,C\n1,1.25,2.125\n",
        "# A -> B -> C\n# t A C\n1 1.25 2.125\n",
        ',t,A,C,note\n0,1,1.25,2.125,"two\nlines"\n',
        "t/min,A / mmol L⁻¹,C (mM)\n1,1.25,2.125\n",
        "t (min),A (mM),C\nmin,mM,mM\n1,1.25,2.125\n",
        "t,A (mM),C (K)\n1,1.25,2.125\n",
    ],
)
def test_a_clear_table_is_not_refused(measured, text):
    expected = {"t": [1], "A": [1.25], "C": [2.125]}
    assert load_problem(measured(text)).definition.learn.data == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_excels_encodings_keep_the_unit(measured, encoding):
    path = measured("t\tA (µM)\tC (uM)\r\n1\t0,74\t2\r\n", encoding=encoding)
    assert load_problem(path).definition.learn.data == {"t": [1], "A": [0.74], "C": [2]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_a_few_bytes_are_enough_to_tell_the_encoding(encoding):
    for text in ("", "µ", "t,T (°C)", "t;±;m³\r\n1;2", "t,A (µM),‰\n1,2", "t,T (°C),±"):
        assert decoded(text.encode(encoding))[0] == text


@pytest.mark.parametrize(
    ("second", "cause"),
    [("t (h),A", "'t (min)' in a.csv is in min"), ("t,C (M)", "'A (mM)' in a.csv is in mM")],
)
def test_experiments_agree_on_units_that_the_problem_leaves_open(
    cli, problem_file, tmp_path, second, cause
):
    (tmp_path / "a.csv").write_text("t (min),A (mM)\n1,2\n")
    (tmp_path / "b.csv").write_text(f"{second}\n1,2\n")
    text = PROBLEM.replace('time_unit = "min"', "")
    path = problem_file(text + 'experiments = [{ data = "a.csv" }, { data = "b.csv" }]')
    assert cause in cli("inspect", path).refusal()


def test_conditions_follow_the_same_rules(measured, tmp_path):
    definition, path = load_problem(measured(CLEAN)).definition, tmp_path / "conditions.csv"

    def read(text):
        path.write_text(text, encoding="utf-8")
        return list(read_conditions(path, definition).values())

    assert read("k1\n1/min\n1.250\n") == [{"k1": 1.25}]
    assert read("label,k1 (1/min),A (mM)\nB,2,3\n") == [{"k1": 2, "A": 3}]
    for text, cause in {
        "k1,typo\n1,2\n": "unknown column 'typo'",
        "k1\n1,250\n": "unclear",
        "k1\n1\nk1\n2\n": "line 3",
        "k1\n1\nk1,A\n2,3\n": "line 2 holds numbers",
        "A (mM),B (M)\n1,2\n": "is in M, but",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(text)


ROWS = st.lists(st.tuples(st.integers(1, 9), st.floats(-1e6, 1e6)), min_size=3, max_size=5)
STRAY = ["", "Run 2", "t,A", "t,C,A", "# t,C,A", '# "', '"', ',,"open', ',,shut"', "min,mM", ",,"]


@settings(max_examples=300)
@given(ROWS, st.lists(st.tuples(st.integers(0, 6), st.sampled_from(STRAY)), max_size=3), st.data())
def test_every_row_is_used_or_the_file_is_refused(tmp_path_factory, rows, strays, data):
    lines = ["t,A,note", *(f"{t},{a:.17e}" for t, a in rows)]
    for position, stray in strays:
        lines.insert(position, stray)
    path = tmp_path_factory.getbasetemp() / "generated.csv"
    path.write_text("\n".join(lines).replace(",", data.draw(st.sampled_from(",;\t|"))))
    definition = Definition(name="any", t_end=10, reactions=[], species={"A": 1, "C": 0})
    try:
        columns = read_measurements(path, definition, Units(definition))
    except InputError:
        assert strays
    else:
        assert list(zip(*columns.values(), strict=True)) == rows


def test_held_out_readings_and_their_repeats_never_reach_the_task(measured):
    times = np.repeat(np.arange(1.0, 11), 2)
    rows = np.column_stack([times, chain_solution(times)]).tolist()
    problem = load_problem(measured("t,A,B,C\n" + "\n".join(",".join(map(str, r)) for r in rows)))
    held, given = observe(problem).unseen.times, learn_task(problem).experiments[0].times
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
