"""Small models written here, against their closed forms."""

import json
import subprocess
import sys
from math import e, exp, log

import numpy as np
import pandas as pd
import pytest
import torch
from samples import ROOT, run_here

from methods.pinn import Pinn
from methods.preconditioned_pinn import PreconditionedPinn
from problems.problem import load_problem
from problems.readers.toml import to_toml

libsbml = pytest.importorskip("libsbml")


def math(formula):
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).partition("?>")[2]


def listed(kind, *elements):
    return f"<listOf{kind}>{''.join(elements)}</listOf{kind}>" if elements else ""


def species(name, start, where="cell", amounts=False, boundary=False):
    flags = f'hasOnlySubstanceUnits="{amounts}" boundaryCondition="{boundary}"'.replace(
        "True", "true"
    ).replace("False", "false")
    return f'<species id="{name}" compartment="{where}" {start} {flags} constant="false"/>'


def parameter(name, value, constant="true"):
    return f'<parameter id="{name}" value="{value}" constant="{constant}"/>'


def reaction(name, source, target, law, k=None, count=1):
    reference = '<speciesReference species="{}" stoichiometry="{}" constant="true"/>'.format
    local = listed("LocalParameters", f'<localParameter id="k" value="{k}"/>') if k else ""
    sides = listed("Reactants", reference(source, 1)) + listed("Products", reference(target, count))
    return (
        f'<reaction id="{name}" reversible="false">{sides}'
        f"<kineticLaw>{math(law)}{local}</kineticLaw></reaction>"
    )


def rule(kind, name, formula):
    key = "symbol" if kind == "initialAssignment" else "variable"
    return f'<{kind} {key}="{name}">{math(formula)}</{kind}>'


CELLS = listed(
    "Compartments",
    '<compartment id="cell" size="2" spatialDimensions="3" constant="true"/>',
    '<compartment id="outside" size="10" spatialDimensions="3" constant="false"/>',
)
CHAIN = listed(
    "Species",
    species("A", 'initialAmount="2"'),
    species("B", 'initialConcentration="0"', amounts=True),
    species("C", 'initialConcentration="0"', "outside"),
) + listed(
    "Reactions",
    reaction("first", "A", "B", "cell * k * A", k=1),
    reaction("second", "B", "C", "k * B", k=0.5, count=2.5),
)


@pytest.fixture
def model(tmp_path):
    def write(*parts):
        path = tmp_path / "model.xml"
        path.write_text(
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            '<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">\n'
            f'<model id="m">{CELLS}\n{"".join(parts)}</model></sbml>'
        )
        return path

    return write


def chain(t):
    a, b = exp(-t), 2 * (exp(-t / 2) - exp(-t))
    return [t, a, b, 2.5 * (1 - a - b) * 2 / 10]


@pytest.mark.parametrize("level", [(3, 2), (2, 4)])
def test_amounts_compartments_and_local_parameters(cli, model, level):
    document = libsbml.readSBMLFromFile(str(path := model(CHAIN)))
    assert document.setLevelAndVersion(*level, False)
    libsbml.writeSBMLToFile(document, str(path))
    table = cli("reference", path, "--times", "1").csv()
    assert list(table) == ["t", "A", "B", "C"]
    assert list(table.iloc[0]) == pytest.approx(chain(1), rel=1e-8)
    changed = cli("reference", path, "--times=1", "--param=first.k=3", "--param=cell=4").csv()
    assert changed.A[0] == pytest.approx(0.5 * exp(-3), rel=1e-8)


@pytest.mark.parametrize(("size", "made"), [('size="4"', 0.75), ("", 3)])
def test_a_compartment_of_no_dimensions_dilutes_if_it_has_a_size(cli, model, size, made):
    pair = species("S", 'initialAmount="9"'), species("P", 'initialAmount="0"')
    path = model(listed("Species", *pair), listed("Reactions", reaction("make", "S", "P", "3")))
    point = f'{size} spatialDimensions="0"'
    path.write_text(path.read_text().replace('size="2" spatialDimensions="3"', point))
    row = cli("reference", path, "--times=1").csv().iloc[0]
    assert list(row) == pytest.approx([1, 2 * made, made])


def test_rules_functions_and_a_boundary_species(cli, model):
    path = model(
        listed(
            "FunctionDefinitions",
            f'<functionDefinition id="f">{math("lambda(x, t, x * t)")}</functionDefinition>',
        ),
        listed(
            "Species",
            species("twice", "", boundary=True),
            species("S", 'initialConcentration="3"', boundary=True),
            species("P", 'initialConcentration="9"'),
        ),
        listed("Parameters", parameter("t", 0.5), parameter("P0", 0), parameter("v", 1, "false")),
        listed(
            "InitialAssignments",
            rule("initialAssignment", "P", "S + t"),
            rule("initialAssignment", "P0", "P"),
        ),
        listed(
            "Rules", rule("assignmentRule", "twice", "2 * (P - P0)"), rule("rateRule", "v", "-time")
        ),
        listed(
            "Reactions", reaction("make", "S", "P", "cell * f(S, t) * piecewise(1, time < 1, 2)")
        ),
    )
    row = cli("reference", path, "--times", "3").csv().iloc[0]
    assert row.to_dict() == pytest.approx({"t": 3, "twice": 15, "S": 3, "P": 11, "v": -3.5})
    assert cli("reference", path, "--times=0", "--param=S=1").csv().P[0] == 1.5


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        (
            "log(2, 8 * x) + ln(x) + log10(x) + root(3, x)",
            2 + log(0.5) + np.log10(0.5) + 0.5 ** (1 / 3),
        ),
        ("ceil(x) + floor(-x) + abs(-x) + factorial(ceil(5 * x))", 6.5),
        (
            "sec(x) + arccot(-x) + arcsinh(x) + coth(x)",
            1 / np.cos(0.5) - np.arctan(2) + np.arcsinh(0.5) + 1 / np.tanh(0.5),
        ),
        ("rem(-7 * x, 2) + quotient(-7, 4 * x) + max(x, 1, 2) + min(x, 1)", -2),
        ("piecewise(1, x > 1, 2, x >= 0.5 && x != 1, 3)", 2),
        ("piecewise(ln(-x), x < 0, exponentiale, xor(x == 0.5, !true, false))", e),
        ("2 - (x - 1) - -x^2 + (0 < x < 1)", 3.75),
    ],
)
def test_mathml(model, formula, value):
    parameters = listed("Parameters", parameter("x", 0.5, "false"), parameter("y", 0, "false"))
    rules = listed("Rules", rule("rateRule", "x", "0"), rule("rateRule", "y", formula))
    system = load_problem(model(parameters, rules), default_end=1).model.system
    y = np.array([0.5, 0.0])
    assert system.rhs(0, y)[1] == pytest.approx(value)
    assert system.rhs(0, torch.tensor(y))[1].item() == pytest.approx(value)
    assert np.isfinite(system.jacobian(0, y)).all()


def test_a_model_with_no_state_still_has_a_reference(cli, model):
    rules = listed("Rules", rule("assignmentRule", "S", "2 * time"))
    path = model(listed("Species", species("S", "")), rules)
    assert list(cli("reference", path, "--times", "1,2").csv().S) == [2, 4]


def event(trigger, variable, value, extra="", initial="true"):
    setting = f'<eventAssignment variable="{variable}">{math(value)}</eventAssignment>'
    return (
        f'<event useValuesFromTriggerTime="true"><trigger initialValue="{initial}" '
        f'persistent="true">{math(trigger)}</trigger>{extra}'
        f"{listed('EventAssignments', setting)}</event>"
    )


def test_a_delayed_event_sets_the_value_of_its_trigger_time(cli, model):
    delay = f"<delay>{math('1.5')}</delay>"
    path = model(CHAIN, listed("Events", event("A < 0.5", "A", "4 * A", delay)))
    table = cli("reference", path, "--times", "2,3").csv()
    assert list(table) == ["t", "A", "B", "C"]
    assert list(table.A) == pytest.approx([exp(-2), 2 * exp(log(2) + 1.5 - 3)])

    path = model(CHAIN, listed("Events", event("sin(10 * time) > 0.5", "A", "1", delay)))
    refusal = cli("reference", path, "--times", "3").refusal()
    assert "is triggered again during its delay at t = 0.680678" in refusal


def test_events_set_amounts_and_parameters_in_the_order_of_their_priority(cli, model):
    first = f"<priority>{math('2')}</priority>"
    events = [
        event("time >= 1", "B", "5"),
        event("time >= 1", "B", "7", first),
        event("A < 0.5", "flag", "time"),
        event("time >= 0", "C", "3", initial="false"),
        event("time >= 0", "A", "9"),
    ]
    parts = listed("Parameters", parameter("flag", 0, "false")), listed("Events", *events)
    table = cli("reference", model(CHAIN, *parts), "--times", "0,1").csv()
    assert list(table.iloc[0]) == [0, 1, 0, 3, 0]
    assert list(table.iloc[1]) == pytest.approx([1, 1 / e, 2.5, 3 + chain(1)[3], log(2)])


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (lambda: listed("Events", event("time > 1", "outside", "1")), "varying size"),
        (
            lambda: listed("Rules", f"<algebraicRule>{math('outside - 1')}</algebraicRule>"),
            "algebraic rules",
        ),
        (lambda: listed("Rules", rule("rateRule", "outside", "1")), "varying size (outside)"),
        (
            lambda: listed("InitialAssignments", rule("initialAssignment", "C", "delay(A, 1)")),
            "delays",
        ),
        (lambda: listed("InitialAssignments", rule("initialAssignment", "C", "nothing")), "line "),
        (lambda: "\n<oops>", "line "),
        (lambda: "<notes>" + "<p>" * 2000, "nest deeper"),
    ],
)
def test_what_we_do_not_model_is_refused_by_name(cli, model, extra, cause):
    assert cause in cli("reference", model(CHAIN, extra()), "--times", "1").refusal()


@pytest.mark.parametrize("name", ["", 'id="yield"'])
def test_a_rational_stoichiometry_keeps_its_denominator(cli, model, name):
    document = libsbml.readSBMLFromFile(str(path := model(CHAIN)))
    assert document.setLevelAndVersion(2, 4, False)
    half = math("7").replace('"integer"> 7', '"rational">5<sep/>2')
    written = f"{name}><stoichiometryMath>{half}</stoichiometryMath></speciesReference>"
    text = libsbml.writeSBMLToString(document).replace('stoichiometry="2.5"/>', written)
    assert "rational" in text
    path.write_text(text)
    assert list(cli("reference", path, "--times", "1").csv().iloc[0]) == pytest.approx(chain(1))


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        ('<cn type="integer">1e3</cn>', "'1e3' is no number of the type integer"),
        ("<cn>1,5</cn>", "'1,5' is no number"),
        ("<cn>1<sep/>2</cn>", "is no number of the type real"),
        ('<cn type="rational">1.5<sep/>2</cn>', "is no number of the type rational"),
        ('<cn type="e-notation">1<sep/>0.5</cn>', "is no number of the type e-notation"),
        ('<cn type="integer" base="2">101</cn>', "is in base 2"),
        ("<apply><log/><cn>8</cn><logbase><cn>2</cn></logbase></apply>", "after its operand"),
        ("<piecewise><piece><pi/></piece></piecewise>", "a value and a condition"),
        ("<piecewise><otherwise><pi/></otherwise><piece><pi/><true/></piece></piecewise>", "last"),
    ],
)
def test_mathml_that_libsbml_would_misread_is_refused(cli, model, markup, cause):
    start = listed("InitialAssignments", rule("initialAssignment", "C", "true"))
    path = model(CHAIN, start.replace("<true/>", markup))
    assert cause in cli("reference", path, "--times", "1").refusal()


def test_an_attribute_that_is_no_number_is_refused(cli, model):
    path = model(CHAIN)
    path.write_text(path.read_text().replace('size="2"', 'size="1/2"'))
    assert "line 3" in cli("reference", path, "--times", "1").refusal()


SUBMODEL = '<p:listOfSubmodels><p:submodel p:id="s" p:modelRef="m"/></p:listOfSubmodels>'


@pytest.mark.parametrize(
    ("package", "required", "content", "has_effect"),
    [
        ("comp", "true", "", False),
        ("comp", "true", '<p:listOfPorts><p:port p:id="a" p:idRef="A"/></p:listOfPorts>', False),
        ("arrays", "true", "", False),
        ("fbc", "false", '<p:listOfObjectives><p:objective p:id="o"/></p:listOfObjectives>', False),
        ("comp", "false", SUBMODEL, True),
        ("arrays", "true", "<p:listOfDimensions><p:dimension/></p:listOfDimensions>", True),
    ],
)
def test_only_a_package_with_an_effect_is_refused(
    cli, model, package, required, content, has_effect
):
    path = model(CHAIN, content)
    space = f'xmlns:p="http://www.sbml.org/sbml/level3/version1/{package}/version1"'
    path.write_text(path.read_text().replace("<sbml ", f'<sbml {space} p:required="{required}" '))
    result = cli("reference", path, "--times", "1")
    if has_effect:
        assert f"the package {package}" in result.refusal()
    else:
        assert list(result.csv().iloc[0]) == pytest.approx(chain(1))


def test_a_priority_is_any_formula_of_numbers(cli, model):
    def path(*priorities):
        marks = [f"<priority>{math(priority)}</priority>" for priority in priorities]
        events = [event("time >= 1", "C", str(i), mark) for i, mark in enumerate(marks)]
        return model(CHAIN, listed("Events", *events))

    assert cli("reference", path("-1", "-pi / 2", "2^-1"), "--times", "1").csv().C[0] == 1
    for priority in ("time", "A"):
        assert "a priority that" in cli("reference", path(priority), "--times", "1").refusal()


def test_fast_reactions_are_refused(cli, model):
    path = model(CHAIN.replace('reversible="false"', 'reversible="false" fast="true"'))
    path.write_text(
        path.read_text().replace("version2", "version1").replace('version="2"', 'version="1"')
    )
    assert "fast reactions" in cli("reference", path, "--times", "1").refusal()


def test_a_stored_run_needs_neither_the_file_nor_libsbml(cli, model, tmp_path, monkeypatch):
    path = model(CHAIN)
    call = ("run", "--problem", path, "--method", "elm-pinn", "--out", tmp_path)
    assert "--t-end" in cli(*call).refusal()
    assert cli(*call, "--t-end", 5).code == 0
    monkeypatch.setitem(sys.modules, "libsbml", None)
    assert "stiffbench[sbml]" in cli("inspect", path, "--t-end", 5).refusal()
    row = cli("predict", next(tmp_path.glob("runs/*")), "--times", "2").csv().iloc[0]
    assert list(row) == pytest.approx(chain(2), rel=1e-6)


def test_a_problem_file_adds_overrides_and_tracks(cli, model, problem_file, problem_from):
    model(CHAIN)
    text = """mechanism = "model.xml"
        t_end = 5
        species = { A = 3 }
        parameters = { "first.k" = 2 }
        learn = { unknown = { "second.k" = 4 } }"""
    assert cli("reference", problem_file(text), "--times", "1").csv().A[0] == pytest.approx(
        3 / e**2
    )
    assert json.loads(cli("inspect", problem_file(text), "--json").out)["species"] == list("ABC")
    problem = problem_from(text)
    assert problem.tracks == ("solve", "learn")
    assert problem_from(to_toml(problem.definition)).definition == problem.definition
    typo = problem_file(text.replace("first.k", "frist.k"))
    assert "Did you mean 'first.k'" in cli("inspect", typo).refusal()


def test_a_variable_that_turns_negative_is_not_folded_back(model):
    parameters = listed("Parameters", parameter("x", 1, "false"))
    path = model(parameters, listed("Rules", rule("rateRule", "x", "-1 - x^2 / 10")))
    path.with_name("short.toml").write_text('mechanism = "model.xml"\nt_end = 3')
    for kind in (Pinn, PreconditionedPinn):
        fields = run_here(path.with_name("short.toml"), kind(steps=500, hidden="32x2")).fields
        assert fields["scores"]["nrmse_major"] < 3e-2


@pytest.mark.parametrize(("factor", "summary"), [(1, "1 passed"), (1.01, "1 wrong")])
def test_the_suite_script_tells_right_from_wrong(model, tmp_path, factor, summary):
    model(CHAIN).rename(tmp_path / "00001-sbml-l3v2.xml")
    settings = "duration: 2\nvariables: A, C\nabsolute: 1e-7\nrelative: 1e-4\namount: C\n"
    (tmp_path / "00001-settings.txt").write_text(settings)
    table = pd.DataFrame(map(chain, [0, 1, 2]), columns=["time", "A", "B", "C"])
    table.assign(C=table.C * 10 * factor).drop(columns="B").to_csv(
        tmp_path / "00001-results.csv", index=False
    )
    call = [sys.executable, ROOT / "scripts" / "sbml_suite.py", tmp_path]
    assert summary in subprocess.run(call, capture_output=True, text=True).stdout
