"""Chemkin files, against the same mechanism written for Cantera."""

import numpy as np
import pytest

from problems.problem import load_problem
from problems.readers.toml import to_toml

cantera = pytest.importorskip("cantera")
yaml2ck = pytest.importorskip("cantera.yaml2ck")

CHEMKIN = """! Caf\N{LATIN SMALL LETTER E WITH ACUTE}
ELEMENTS H O N AR END
SPECIE H2 H O O2 OH H2O HO2 N2 END
REACTIONS KCAL/MOLE
H+O2=O+OH  1.0E14 0.0 15.3
  REV / 1.2E11 0.4 -1.4 / RORD/oh 1.3/
H+O2(+M)=HO2(+M)  4.7E12 0.44 0.0
  LOW/ 6.4D20 -1.72 0.5 / TROE/ 0.5 1E-30 1E30 / H2O/14/ h2/2/
2H2+O2=>2H2O  1.0E13 0.0 30.0
  FORD/h2 1.1/ FORD/O2 0.7/
O+H2=H+OH  1.0 0.0 0.0
  PLOG/ 0.1 3.8E12 0.0 7.9 /
  PLOG/ 10. 8.8E14 0.0 19.2 /
END
"""
YAML = """
units: {length: cm, quantity: mol, activation-energy: kcal/mol}
phases:
- {name: gas, thermo: ideal-gas, kinetics: gas,
   species: [{h2o2.yaml/species: [H2, H, O, O2, OH, H2O, HO2, N2]}]}
reactions:
- {equation: H + O2 => O + OH, rate-constant: [1e14, 0, 15.3]}
- {equation: O + OH => H + O2, rate-constant: [1.2e11, 0.4, -1.4], orders: {OH: 1.3}}
- {equation: H + O2 (+M) <=> HO2 (+M), type: falloff, high-P-rate-constant: [4.7e12, 0.44, 0],
   low-P-rate-constant: [6.4e20, -1.72, 0.5], Troe: {A: 0.5, T3: 1e-30, T1: 1e30},
   efficiencies: {H2O: 14, H2: 2}}
- {equation: 2 H2 + O2 => 2 H2O, rate-constant: [1e13, 0, 30], orders: {H2: 1.1, O2: 0.7}}
- {equation: O + H2 <=> H + OH, type: pressure-dependent-Arrhenius, rate-constants: [
   {P: 0.1 atm, A: 3.8e12, b: 0, Ea: 7.9}, {P: 10 atm, A: 8.8e14, b: 0, Ea: 19.2}]}
"""
PROBLEM = """t_end = 1e-3
[cantera]
mechanism = "chem.inp"
thermo = "therm.dat"
temperature = 1200
pressure = 101325
mole_fractions = "H2:2, O2:1, H:0.1, O:0.1, OH:0.1, H2O:1, HO2:0.1, N2:3"
"""


@pytest.fixture(scope="module")
def thermo():
    return yaml2ck.build_thermodynamics_text(cantera.Solution("h2o2.yaml").species(), True)


@pytest.fixture
def write(tmp_path, thermo):
    def files(mechanism=CHEMKIN, data=thermo, encoding="utf-8"):
        (tmp_path / "chem.inp").write_bytes(mechanism.encode(encoding))
        (tmp_path / "therm.dat").write_text(data)

    return files


def assert_same_rates(model, multipliers=()):
    gas = cantera.Solution(yaml=YAML)
    gas.TPY = model.initial[0], 101325, model.initial[1:]
    for position, value in multipliers:
        gas.set_multiplier(value, position)
    theirs = gas.net_production_rates * gas.molecular_weights / gas.density
    np.testing.assert_allclose(model.system.rhs(0, model.initial)[1:], theirs, rtol=1e-7)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("windows-1252", "\r\n")]
)
def test_a_chemkin_mechanism_is_read_whole(problem_from, write, caplog, encoding, newline):
    write(CHEMKIN.replace("\n", newline), encoding=encoding)
    assert_same_rates(problem_from(PROBLEM).model)
    assert not caplog.text


@pytest.mark.parametrize("remark", ["!\n! \t", "!\t\n!  a\n! b: \x0c c \x07"])
def test_comments_change_nothing(problem_from, write, remark):
    write(CHEMKIN.replace("\n", f" {remark}\n"))
    assert_same_rates(problem_from(PROBLEM).model)


def test_a_yaml_file_may_have_blank_notes_but_must_spell_its_orders(cli, problem_file, tmp_path):
    path = problem_file(PROBLEM.replace('"chem.inp"\nthermo = "therm.dat"', '"gas.yaml"'))
    text = YAML.replace("15.3]", '15.3], note: "\\n"')
    (tmp_path / "gas.yaml").write_text(text)
    assert_same_rates(load_problem(path).model)
    (tmp_path / "gas.yaml").write_text(
        text.replace("orders: {H2", "nonreactant-orders: true, orders: {h2")
    )
    assert "line 12: an order of 2 H2 + O2 => 2 H2O is for h2" in cli("inspect", path).refusal()


def test_thermo_data_may_stand_in_the_mechanism(problem_from, write, thermo):
    write(CHEMKIN.replace("REACTIONS", f"{thermo}\nREACTIONS"), data="")
    assert_same_rates(problem_from(PROBLEM.replace('thermo = "therm.dat"', "")).model)


def test_a_stored_problem_needs_no_files_and_keeps_their_numbers(problem_from, write, tmp_path):
    write()
    text = to_toml(problem_from(PROBLEM).definition)
    for name in ("chem.inp", "therm.dat"):
        (tmp_path / name).unlink()
    model = problem_from(text).changed({"multiplier_1": 3, "multiplier_4": 5}).model
    assert_same_rates(model, [(0, 3), (1, 3), (4, 5)])


def test_the_user_is_told_what_was_passed_over(problem_from, write, thermo, caplog):
    head, _, _ = thermo.rpartition("END")
    hydrogen = "".join(head[head.index("H2 ") :].splitlines(keepends=True)[:4])
    write(
        CHEMKIN.replace("N2 END", "N2 OH END"),
        f"{head}{hydrogen.replace('E+00', 'E+01')}by Smith\nEND\nENDOFDATA\n",
    )
    assert_same_rates(problem_from(PROBLEM).model)
    line = head.count("\n") + 5
    for note in ("declaration of OH", "thermo data of H2.", f"line {line} (by Smith)", "after END"):
        assert note in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("REV /", "RORD /", "chem.inp: line 5 (H+O2=O+OH 1.0E14 0.0 15.3): RORD needs a"),
        ("RORD/", "LT/", "line 5 (H+O2=O+OH 1.0E14 0.0 15.3): LT is neither"),
        ("FORD/O2", "FORD/O3", "line 9 (2H2+O2=>2H2O 1.0E13 0.0 30.0): O3 is neither"),
        ("O2 0.7", "O2", "FORD takes a species and its order"),
        ("h2/2/", "REV/1 0 0/", "line 7 (H+O2(+M)=HO2(+M) 4.7E12 0.44 0.0): REV is not supported"),
        ("FORD/O2 0.7/", "H2O/6/", "line 9 (2H2+O2=>2H2O 1.0E13 0.0 30.0): it has efficiencies"),
        ("FORD/O2 0.7/", "TROE/1 2 3/", "need LOW or HIGH"),
        ("=>2H2O", "=>2H2O2", "line 9"),
        ("=>2H2O", "=>H2O", "Error on line 9: The following reaction is unbalanced"),
        ("/\nEND", "/\nH+O2=>O+OH 1 0 0\nEND", "on line 5 and line 14: Undeclared duplicate"),
        ("N2 END", "N2 CH4 END", "therm.dat: there are no thermo data for CH4; add them."),
        (CHEMKIN, "a,b\n1,2\n", "it needs SPECIES and REACTIONS"),
    ],
    ids=lambda text: text[:12],
)
def test_a_fault_is_refused_by_its_line(cli, problem_file, write, old, new, cause):
    write(CHEMKIN.replace(old, new))
    assert cause in cli("inspect", problem_file(PROBLEM)).refusal()


def test_a_forgotten_thermo_file_is_asked_for(cli, problem_file, write):
    write()
    text = PROBLEM.replace('thermo = "therm.dat"', "")
    assert 'as in thermo = "therm.dat"' in cli("inspect", problem_file(text)).refusal()


@pytest.mark.parametrize("name", ["chem.inp", "gas.yaml"])
def test_a_bare_mechanism_gets_a_problem_file_that_works(cli, problem_from, write, tmp_path, name):
    write()
    (tmp_path / "gas.yaml").write_text(YAML)
    _, _, advice = cli("inspect", tmp_path / name).refusal().partition("such as:")
    assert_same_rates(problem_from(advice).model)
