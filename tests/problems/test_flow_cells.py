"""Files of the user's own cells."""

import numpy as np
import pytest
from samples import STIRRED

from problems.data.own_cells import cells_in, split_cells
from problems.errors import InputError
from problems.flows.cells import Cells
from problems.problem import load_problem
from problems.readers.flow_cells import text

MECHANISM = STIRRED.read_text().partition("[step]")[0]
GAS = (
    '[cantera]\nmechanism = "h2o2.yaml"\ntemperature = 300\npressure = 1e5\nmole_fractions = "N2"\n'
)
STATES = np.random.default_rng(0).random((300, 4)).round(6)
CLEAN = "A,B,AB,C\n" + "".join(f"{a},{b},{ab},{c}\n" for a, b, ab, c in STATES)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(text, "LINES_PER_BLOCK", 70)


@pytest.fixture
def problem_with(tmp_path, problem_from):
    def make(content, name="cells.csv", system=MECHANISM, step="dt = [0.01, 0.1]"):
        if isinstance(content, dict):
            np.savez(tmp_path / (name := "cells.npz"), **content)
        elif isinstance(content, np.ndarray):
            np.save(tmp_path / (name := "cells.npy"), content)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        problem = problem_from(f'{system}[step]\n{step}\nstates = "{name}"')
        return problem, Cells.joined(cells_in(tmp_path / name, problem, None))

    return make


def with_line(number, line):
    lines = CLEAN.splitlines()
    lines[number - 1] = line
    return "\n".join(lines)


FORMS = {
    "clean": CLEAN,
    "european": CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "savetxt": "# " + CLEAN.replace(",", "  "),
    "title and gaps": "Cells at step 7\n\n" + CLEAN.replace("5\n", "5\n,,,\n# more\n"),
    "utf-16": CLEAN.replace(",", "\t").lower().encode("utf-16"),
    "fortran": CLEAN[:9] + CLEAN[9:].replace(",", "D0,").replace("e-05D0", "D-05"),
    "other columns": "x,zone," + CLEAN.replace("\n", '\n0.5,"in, let",', len(STATES)),
    "npy": STATES,
    "fields": np.rec.fromarrays(STATES.T[::-1], names="C,AB,B,A"),
    "npz": {"states": STATES},
    "npz by name": dict(zip(["A", "B", "AB", "C"], STATES.T, strict=True)),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_cells(problem_with, content):
    np.testing.assert_array_equal(problem_with(content)[1].states, STATES)


def test_parameters_and_steps_may_differ_between_cells(problem_with):
    k1, dt = np.linspace(1, 2, 300), np.linspace(0.01, 0.1, 300)
    problem, cells = problem_with({"states": STATES, "k1": k1, "dt": dt})
    assert problem.definition.step.states.parameters == ["k1"]
    np.testing.assert_array_equal([cells.values[:, 0], cells.dt], [k1, dt])


#: The mole fractions of a gas that is a quarter oxygen by mass, and both kinds for all species.
X_O2, X_N2 = 0.22590479, 0.77409521
Y, X = np.zeros((2, 1, 10))
Y[0, [3, 9]], X[0, [3, 9]] = (0.25, 0.75), (X_O2, X_N2)
HOT = {"T": [500.0], "p": 2e5}
GAS_FORMS = [
    "T,p,Y_O2,Y_N2\n500,2e5,0.25,0.75",
    "Temperature (°C);Pressure (bar);Y(O2);Y(N2)\n226,85;2;0,25;0,75",
    "T,rho,O2,N2\n500,1.391018,0.25,0.75",
    "T,rho (g/cm3),O2,N2\n500,1.391018e-3,0.25,0.75",
    "T,p,density,O2,N2\n500,2e5,1.391018,0.25,0.75",
    "t,p,o2,n2\n500,2e5,0.25,0.75",
    "T_C,P_kPa,YO2,YN2\n226.85,200,0.25,0.75",
    "T,p,O2 (wt%),N2 (g/kg)\n500,2e5,25,750",
    "Flame at 2 bar (mass fractions, t = 5 ms)\nT,p,O2,N2\n500,2e5,0.251,0.753",
    f"T,p,X_O2,X_N2\n500,2e5,{X_O2},{X_N2}",
    f"T,p,O2 (mole fraction),N2 [mol/mol]\n500,2e5,{X_O2},{X_N2}",
    f"T,p,O2 (% by volume),X(N2) (ppm)\n500,2e5,{1e2 * X_O2},{1e6 * X_N2}",
    f"temperature,absolute-pressure,molef-o2,Mole fraction of n2\n500,2e5,{X_O2},{X_N2}",
    f"T,p,X_O2,X_N2,Y_O2,Y_N2\n500,2e5,{X_O2},{X_N2},0.25,0.75",
    f"T,p,O2,N2\n°C,bar,mol/mol,mol/mol\n226.85,2,{X_O2},{X_N2}",
    "# T p O2 N2\n# [degC] [bar] - -\n226.85 2 0.25 0.75",
    "# T p O2 N2\n# [degC] [bar] [-] (-)\n226.85 2 0.25 0.75",
    f"T,T_unit,p,unit,O2,N2,basis\n226.85,C,2,bar,{X_O2},{X_N2},mole",
    {**HOT, "Y": Y, "x": [1.0], "y": [2.0], "X": [[1.0, 2.0, 3.0]]},
    {**HOT, "X": X},
    {**HOT, "Y": [[0.75, 0.25]], "species": ["N2", "O2"]},
    {**HOT, "mole_fractions": [[X_N2, X_O2]], "species_names": [b"n2", b"o2"]},
    {"states": [[0.75, 2e5, 500, 0.25]], "columns": ["N2", "p", "T", "O2"]},
    {"states": [[500, 0.75, 0.25]], "species": "N2 O2", "p": 2, "p_unit": "bar"},
]


@pytest.mark.parametrize("table", GAS_FORMS)
def test_a_gas_is_read_as_its_headings_say(problem_with, table):
    pytest.importorskip("cantera")
    problem, cells = problem_with(table, system=GAS)
    state = dict(zip(problem.model.species, cells.states[0], strict=True))
    assert {n: y for n, y in state.items() if y} == pytest.approx(
        {"T": 500, "O2": 0.25, "N2": 0.75}
    )
    assert cells.values[0] == pytest.approx([2e5], rel=1e-4)


def test_notes_name_what_is_passed_over_and_what_is_assumed(problem_with, caplog):
    pytest.importorskip("cantera")
    species = "H2,H,O,O2,OH,H2O,HO2,H2O2,AR,N2"
    rows = [f"7,{T},{','.join(map(str, Y[0]))},3,1e5,0.1,inlet" for T in (926.85, 2000)]
    table = f"t,T,{species},h,p (Pa),d,zone\n{rows[0]}\n# later\n{rows[1]}"
    np.testing.assert_array_equal(problem_with(table, system=GAS)[1].states[0, 1:], Y[0])
    assert caplog.messages == [
        "cells.csv: these columns are not used: t, h, d, zone",
        "cells.csv: lines with # are not used; the first is line 3.",
        "cells.csv: T runs from 926.85 to 2000, and is taken as K.",
    ]
    problem_with({"T": [500.0], "Y": Y[:, ::-1]}, system=GAS)
    assert caplog.messages[-1].endswith("Its main species is H2, and the problem's is N2.")


def test_a_table_of_states_is_in_the_order_of_its_names(problem_with):
    arrays = {"states": STATES[:, ::-1], "species": ["C", "AB", "B", "A"]}
    np.testing.assert_array_equal(problem_with(arrays)[1].states, STATES)


@pytest.mark.parametrize(
    ("content", "system", "message"),
    [
        (with_line(250, "1,2,x,4"), MECHANISM, "line 250, column AB: 'x' is not a number"),
        (with_line(250, "1,2,,4"), MECHANISM, "line 250: AB is missing"),
        (with_line(250, "1,2,3,5,4"), MECHANISM, "line 250 has 5 cells under 4"),
        (with_line(250, "1,2"), MECHANISM, "line 250 has 2 cells"),
        (with_line(250, "1,-0.5,0,0"), MECHANISM, "line 250: B is negative"),
        (with_line(1, "A,B,BA,C"), MECHANISM, "no column for AB; add it. The columns BA"),
        ({"states": STATES, "dt": 1.0}, MECHANISM, "row 0: dt is outside"),
        ({"states": STATES, "k1": np.ones(3)}, MECHANISM, "k1 has the shape"),
        (STATES.T, MECHANISM, "the 4 columns A, B, AB, C"),
        (np.array([{}]), MECHANISM, "more than arrays of numbers"),
        ("T,O2,N2\n500,25,75", GAS, "line 2: the mass fractions do not add up"),
        ("T,p,O2,N2\n500,101.325,0.25,0.75", GAS, "101.325 Pa is far from the problem's pressure"),
        ("T,rho,O2,N2\n500,7e-4,0.25,0.75", GAS, "density's 100.6.* Pa is far"),
        ("T,p,rho,O2,N2\n500,1e6,0.7,0.25,0.75", GAS, "fit no ideal gas"),
        ("T,O2,N2\n126.85,0.25,0.75", GAS, "T = 126.85 K is far"),
        ("T,X_O2,N2\n500,0.25,0.75", GAS, "Head all species alike"),
        ("T,O2 (%),N2 (%)\n500,25,75", GAS, "not clearly a mass fraction or a mole"),
        ("T,O2 (mol/m3),N2 (mol/m3)\n500,0.25,0.75", GAS, "not clearly a mass fraction"),
        ("T,Y_O2 (mol/mol),Y_N2\n500,0.25,0.75", GAS, "not clearly a mass fraction"),
        ("# Mole fractions\nT,O2,N2\n500,0.25,0.75", GAS, "line 1 speaks of Mole fraction"),
        ("T,N2\n# T in °C\n500,1", GAS, "line 2 speaks of °C"),
        ("A,B,AB,C\nuM,,,\n1,1,1,1", f'unit = "mM"\n{MECHANISM}', "uM, and 'B' has no unit"),
        ("T,O2,N2\n500,0.21,0.79", GAS.replace('"N2"', '"O2:21, N2:79"'), "only if they are mole"),
        ("T,p,unit,O2,N2\n500,2,bar,0.25,0.75\n500,200,kPa,0.25,0.75", GAS, "may be units"),
        ("T,p,note,O2,N2\n500,2e4,mbar,0.25,0.75", GAS, "'note' holds mbar, which may be units"),
        ("p,unit,T,N2\n" + "2,bar,500,1\n" * 150 + "2,atm,500,1", GAS, "152 is not in bar"),
        ({**HOT, "Y": Y, "species": ["N2", "O2"]}, GAS, "the 2 columns Y_N2, Y_O2"),
        ({**HOT, "Y": Y, "species_index": np.arange(10)}, GAS, "name the species in words"),
        ({"T": [500.0], "Y": Y, "p_gauge": 1e5}, GAS, "'p_gauge' may be pressure"),
        ({"states": STATES, "deltaT": 0.05}, MECHANISM, "'deltaT' may be dt"),
        ({"states": STATES, "k_1": 2.0}, MECHANISM, "'k_1' may be k1"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named(problem_with, content, system, message):
    if "cantera" in system:
        pytest.importorskip("cantera")
    with pytest.raises(InputError, match=message):
        problem_with(content, system=system)


def test_the_held_out_share_is_apart_from_the_rest_whatever_the_samples_sizes(problem_with):
    problem, _ = problem_with(CLEAN, step="dt = 0.1\nholdout = 0.25")
    given, held = (part.states.tolist() for part in split_cells(problem, 0, 1000, 1000))
    assert len(held) == 75 and sorted(given + held) == sorted(STATES.tolist())
    few = [part.states.tolist() for part in split_cells(problem, 0, 20, 10)]
    assert few == [given[:20], held[:10]]


def test_a_problem_follows_its_files_content_and_not_its_place(problem_with, problem_file):
    first, moved = (problem_with(CLEAN, name)[0] for name in ("a.csv", "b.csv"))
    edited = problem_with(with_line(9, "1,1,1,1"), "a.csv")[0]
    hashes = [problem.definition.hash_on("step") for problem in (first, moved, edited)]
    assert hashes[0] == hashes[1] != hashes[2]
    with pytest.raises(InputError, match="it has changed"):
        split_cells(first, 0, 10, 10)
    with pytest.raises(InputError, match=r"gone\.csv: cannot read it"):
        load_problem(problem_file(f'{MECHANISM}[step]\ndt = 1\nstates = "gone.csv"'))
