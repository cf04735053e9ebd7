import json
from math import exp

import numpy as np
import pytest

from problems.problem import load_problem


def terms(**counts):
    return [{"species name": name, "coefficient": count} for name, count in counts.items()]


def reaction(kind, reactants=None, products=None, **keys):
    sides = {"reactants": reactants, "products": products}
    entry = {side: terms(**counts) for side, counts in sides.items() if counts is not None}
    entry |= {key.replace("__", " "): value for key, value in keys.items()}
    return {"type": kind, "gas phase": "gas", "__comment": 1} | entry


def mechanism(*reactions):
    species = [
        {"name": "A", "molecular weight [kg mol-1]": 0.05},
        *({"name": name} for name in ("B", "a-pinene")),
        {"name": "M", "is third body": True},
        {"name": "K", "constant concentration [mol m-3]": 5},
        {"name": "O2", "constant mixing ratio [mol mol-1]": 0.21},
    ]
    members = [{"name": "A", "diffusion coefficient [m2 s-1]": 1e-5}]
    members += [{"name": one["name"]} for one in species[1:]]
    phases = [{"name": "gas", "species": members}]
    return {"version": "1.0.0", "species": species, "phases": phases, "reactions": list(reactions)}


LIGHT = reaction("PHOTOLYSIS", {"A": 1}, {"B": 1}, name="A->B")
TROE = {"k0_A": 2, "k0_B": -2, "k0_C": 90, "kinf_A": 9, "kinf_B": 1, "kinf_C": -40}
SURFACE = {"gas-phase species": "A", "gas-phase products": terms(B=0.5)}
RATES = [
    reaction("ARRHENIUS", {"A": 2, "M": 1}, {"B": 1, "M": 1}, A=0.1, B=-2, C=90, D=200, E=1e-5),
    reaction("ARRHENIUS", {"a-pinene": 1, "K": 2, "O2": 1}, {"A": 0.3, "B": -0.7}, Ea=1e-20),
    reaction("TROE", {"A": 1, "B": 1}, {"a-pinene": 1}, **TROE, Fc=0.4, N=1.3),
    reaction("TROE", {"A": 1}, {"B": 1}),
    LIGHT | {"scaling factor": 3},
    reaction("EMISSION", products={"B": 2}, name="B", scaling__factor=3),
    reaction("FIRST_ORDER_LOSS", {"B": 1}, name="wall loss"),
    reaction("USER_DEFINED", {"A": 1, "B": 2}, {"a-pinene": 1}, name="mine", scaling__factor=0.5),
    reaction("SURFACE", name="dust", reaction__probability=1e-3) | SURFACE,
]


@pytest.fixture
def box(tmp_path):
    def write(*reactions, table="time.s,CONC.A.mol m-3\n0,1\n", data=(), **keys):
        (tmp_path / "air.csv").write_text(table)
        options = {"grid": "box", "chemistry time step [sec]": 1, "simulation length [min]": 0.5}
        config = {
            "box model options": options,
            "conditions": {"filepaths": ["air.csv"], "data": data},
            "mechanism": mechanism(*reactions),
        }
        (path := tmp_path / "box.json").write_text(json.dumps(config | keys))
        return path

    return write


@pytest.mark.parametrize("entry", RATES, ids=lambda entry: entry["type"])
def test_the_rates_are_musicas(tmp_path, entry):
    musica = pytest.importorskip("musica")
    (path := tmp_path / "mechanism.json").write_text(json.dumps(mechanism(entry)))
    solver = musica.MICM(config_path=str(path))
    state, start, step = solver.create_state(1), {"A": 2.0, "B": 3.0, "a-pinene": 0.7}, 1e-8
    labels = state.get_user_defined_rate_parameters()
    inputs = {label: 1e-4 if "radius" in label else 2e8 if "#" in label else 4 for label in labels}
    state.set_conditions(250, 5e4)
    state.set_concentrations(start)
    state.set_user_defined_rate_parameters(inputs)
    solver.solve(state, step)
    true = [(state.get_concentrations()[name][0] - start[name]) / step for name in start]

    ours = {label.partition(" [")[0]: value for label, value in inputs.items()}
    model = load_problem(path, start | ours | {"temperature": 250, "pressure": 5e4, "t_end": 1})
    assert model.declared.species == tuple(start)
    assert np.abs(true).max() > 0.1
    assert model.declared.system.rhs(0, model.declared.initial) == pytest.approx(true, rel=1e-5)


@pytest.mark.parametrize(
    "table",
    [
        "time.s, PHOTO.A->B.s-1, CONC.A.mol m-3\n5,0.1,\n10,,2\n20,0.05,\n0,,7\n",
        "Run 3\r\nPHOTO.A->B;time.s;CONC.A.mol/m3\r\n0,1;5;\r\n;10;2\r\n0,05;20;\r\n;;\r\n",
    ],
)
def test_inputs_hold_and_later_concentrations_reset(cli, box, table):
    inline = {"headers": ["time.s", "CONC.A.mol m-3", "ENV.pressure.Pa"], "rows": [[0, 1, None]]}
    found = cli("reference", box(LIGHT, table=table, data=[inline]), "--times", "5,9,30,50").csv()
    assert list(found.A) == pytest.approx([1, exp(-0.4), 2 * exp(-1.5), 2 * exp(-2.5)])
    assert list(found) == ["t", "A", "B", "a-pinene"]


def test_the_temperature_changes_the_rates_and_the_air(cli, box):
    path = box(
        reaction("ARRHENIUS", {"A": 1, "M": 1}, {"B": 1}, A=1e-3, C=-100),
        table="time.s,CONC.A.mol m-3,ENV.temperature.K\n0,1,\n10,,250\n",
    )
    k = [1e-3 * exp(-100 / T) * 101325 / (8.314462618 * T) for T in (298.15, 250)]
    assert cli("reference", path).csv().A.iloc[-1] == pytest.approx(exp(-10 * k[0] - 20 * k[1]))


def test_a_problem_file_overrides_a_value(cli, box, problem_file):
    box(LIGHT)
    path = problem_file('mechanism = "box.json"\n[parameters]\n"PHOTO.A->B" = "t / 450"')
    assert cli("reference", path).csv().A.iloc[-1] == pytest.approx(exp(-1))


@pytest.mark.parametrize(
    ("entry", "keys", "cause"),
    [
        (reaction("TUNNELING", {"A": 1}), {}, "reaction 1: the type TUNNELING is not supported"),
        (reaction("ARRHENIUS", {"A": 1}, k0_A=1), {}, "unknown key 'k0_A'"),
        (reaction("ARRHENIUS", {"A": 1}, C=1, Ea=1), {}, "C or Ea"),
        (reaction("ARRHENIUS", {"A": 1.5}), {}, "A needs a whole coefficient"),
        (reaction("ARRHENIUS", {"X": 1}), {}, "unknown species of the gas phase 'X'"),
        (reaction("ARRHENIUS", A=[1]), {}, "reaction 1: A: input should be a valid number"),
        (reaction("SURFACE") | {"gas-phase species": "B"}, {}, "B needs a molecular weight"),
        (LIGHT, {"table": "time.s,CONC.A.ppb\n0,1"}, "air.csv: 'CONC.A.ppb' is in ppb"),
        (LIGHT, {"table": "time.min,CONC.A\n0,1"}, "'time.min' is in min"),
        (LIGHT, {"table": "time.s,PHOTO.A.s-1\n0,1"}, "Did you mean 'PHOTO.A->B'?"),
        (LIGHT, {"table": "CONC.A,CONC.B\n0,1"}, "needs a column time.s"),
        (LIGHT, {"box model options": {"simulation length [wk]": 1}}, "unknown unit of time"),
        (LIGHT, {"box model options": {}}, "add --t-end"),
        (LIGHT, {"model components": []}, "older format"),
        (LIGHT, {"mechanism": []}, "mechanism: input should be"),
    ],
)
def test_what_would_change_the_result_unread_is_refused(cli, box, entry, keys, cause):
    assert cause in cli("reference", box(entry, **keys)).refusal()
