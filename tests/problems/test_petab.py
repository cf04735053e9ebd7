"""Small PEtab problems written here, on A <=> B, against its closed form."""

import re
import runpy
import shutil
import sys
from math import exp, inf, log, log10, pi
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from samples import ROOT
from scipy import optimize

from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.data.observations import learn_task
from problems.data.replay import Replay
from problems.errors import InputError
from problems.kinetics.parameters import Parameters
from problems.problem import load_problem
from problems.readers.load import read_definition
from problems.readers.toml import to_toml

libsbml = pytest.importorskip("libsbml")
Prior = pytest.importorskip("petab.v1.priors").Prior
calculate_single_llh = pytest.importorskip("petab.v1.calculate").calculate_single_llh

YAML = """format_version: 1
parameter_file: parameters.tsv
problems:
- sbml_files: [model.xml]
  condition_files: [conditions.tsv]
  observable_files: [observables.tsv]
  measurement_files: [measurements.tsv]
"""
PARAMETERS = "parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate"
OBSERVABLES = "observableId,observableFormula,noiseFormula"
MEASUREMENTS = "observableId,simulationConditionId,time,measurement"
K1 = "k1,log10,1e-3,10,0.8,1"
#: With commas for tabs, | between lines, and ~ for a comma.
TABLES = {
    "parameters": f"{PARAMETERS}|{K1}",
    "conditions": "conditionId|c0",
    "observables": f"{OBSERVABLES}|y,A,0.1",
    "measurements": f"{MEASUREMENTS}|y,c0,1,0.5",
}


def a_at(t, a=1.0, b=0.0, k1=0.8, k2=0.4):
    rest = (a + b) * k2 / (k1 + k2)
    return rest + (a - rest) * exp(-(k1 + k2) * t)


def sbml(in_amounts=False, forward="k1"):
    """In a cell of size 2. `k2` has an initial assignment, and `k1` no value."""
    document = libsbml.SBMLDocument(2, 4)
    model = document.createModel()
    cell = model.createCompartment()
    cell.setId("cell")
    cell.setSize(2)
    for name in "AB":
        species = model.createSpecies()
        species.setId(name)
        species.setCompartment("cell")
        species.setInitialConcentration(0)
        species.setHasOnlySubstanceUnits(in_amounts)
    for name, value in {"k1": None, "k2": 0.0, "half": 0.2, "a0": 1.0, "spare": 1.0}.items():
        parameter = model.createParameter()
        parameter.setId(name)
        if value is not None:
            parameter.setValue(value)
    for name, formula in {"A": "a0", "k2": "2 * half"}.items():
        start = model.createInitialAssignment()
        start.setSymbol(name)
        start.setMath(libsbml.parseL3Formula(formula))
    for source, target, k in (("A", "B", forward), ("B", "A", "k2")):
        reaction = model.createReaction()
        reaction.setId(f"from_{source}")
        reaction.createReactant().setSpecies(source)
        reaction.createProduct().setSpecies(target)
        law = f"{k} * {source}" + ("" if in_amounts else " * cell")
        reaction.createKineticLaw().setMath(libsbml.parseL3Formula(law))
    return libsbml.writeSBMLToString(document)


@pytest.fixture
def petab(tmp_path):
    def write(yaml=YAML, model=None, **tables):
        folder = tmp_path / "petab"
        folder.mkdir(exist_ok=True)
        for name, text in (TABLES | tables).items():
            (folder / f"{name}.tsv").write_text(text.translate(str.maketrans(",|~", "\t\n,")))
        (folder / "model.xml").write_text(model or sbml())
        (folder / "mine.yaml").write_text(yaml)
        return folder / "mine.yaml"

    return write


def at_nominal(path):
    task = learn_task(load_problem(path, {"learn.nominal": 1}))
    return Replay(task, FittedMechanism(task).predict, constants={})


def normal(measured, predicted, sigma):
    return log(2 * pi * sigma**2) / 2 + (measured - predicted) ** 2 / (2 * sigma**2)


def test_conditions_set_parameters_and_starts_before_and_after_equilibration(petab):
    path = petab(
        parameters=f"{PARAMETERS}|{K1}|b0,lin,0,9,3,1",
        conditions="conditionId,conditionName,k2,B,a0|c0,plain,,,|c1,,0.1,b0,2|rest,,3.2,4,",
        measurements=f"{MEASUREMENTS},preequilibrationConditionId|y,c0,1,1,|y,c1,1,1,|y,c1,inf,1,"
        "|y,c0,0.5,1,rest|y,c1,0.5,1,rest",
    )
    replay = at_nominal(path)
    expected = [
        a_at(1),
        *(a_at(t, a=2, b=3, k2=0.1) for t in (1, inf)),
        a_at(0.5, a=4, b=1),
        a_at(0.5, a=4, b=3, k2=0.1),
    ]
    np.testing.assert_allclose(replay.table[:, -1], expected, rtol=1e-5)


def test_overrides_and_transformations_give_the_likelihood(petab):
    path = petab(
        parameters=f"{PARAMETERS}|{K1}|gain,lin,-5,5,3,1|sd,log,0.01,1,0.3,1",
        observables=f"{OBSERVABLES},observableTransformation"
        "|y,observableParameter1_y * A + observableParameter2_y,noiseParameter1_y,"
        "|z,B,noiseParameter1_z + 0.1 * z,log10|w,A + B,noiseParameter1_w,log",
        measurements=f"{MEASUREMENTS},observableParameters,noiseParameters"
        "|y,c0,1,1.1,gain;-0.5,0.2|y,c0,1,0.7,2;-0.5,0.4|z,c0,1,0.6,,sd|z,c0,2,0.7,,0.5"
        "|w,c0,0,1.2,,sd",
    )
    a, b1, b2 = a_at(1), 1 - a_at(1), 1 - a_at(2)
    expected = (
        normal(1.1, 3 * a - 0.5, 0.2)
        + normal(0.7, 2 * a - 0.5, 0.4)
        + (normal(log10(0.6), log10(b1), 0.3 + 0.1 * b1) + log(0.6 * log(10)))
        + (normal(log10(0.7), log10(b2), 0.5 + 0.1 * b2) + log(0.7 * log(10)))
        + (normal(log(1.2), 0, 0.3) + log(1.2))
    )
    assert at_nominal(path).negative_log_likelihood == pytest.approx(expected, abs=1e-5)


def test_a_stimulus_may_start_at_an_unknown_time_after_equilibration(petab):
    path = petab(
        model=sbml(forward="(k1 + piecewise(a0, time > spare, 0))"),
        parameters=f"{PARAMETERS}|{K1}|delay,log10,0.1,9,0.5,1",
        conditions="conditionId,A,a0,spare|rest,3,0,1|c0,,2,delay",
        measurements=f"{MEASUREMENTS},preequilibrationConditionId|y,c0,0.4,1,rest|y,c0,1,1,rest",
    )
    expected = [1, a_at(0.5, a=1, b=2, k1=2.8)]
    np.testing.assert_allclose(at_nominal(path).table[:, -1], expected, rtol=1e-5)


def test_a_species_in_amounts_is_set_and_read_as_an_amount(petab):
    path = petab(model=sbml(in_amounts=True), conditions="conditionId,B|c0,6")
    assert at_nominal(path).table[0, -1] == pytest.approx(a_at(1, b=6), rel=1e-5)


def test_formulas_mean_what_petab_says(petab):
    formulas = {
        "-A^2 + 2^A^2 + A**3 - 1/4/A": -9 + 2**9 + 27 - 1 / 12,
        "log(A) + log(A~ 2) + log10(A) + ln(A) + log2(A)": log(3) * (2 + 2 / log(2)) + log10(3),
        "piecewise(1~ A > 3 && B < 5~ 2~ !(A != 3)~ 7) * time": 10,
        "min(A~ 2) + max(B~ 2) + abs(-A) + sign(-B) + pow(A~ 2) + sqrt(B)": 19,
        "arctan(A) + sech(A) + exp(-A) + from_A": np.arctan(3) + 1 / np.cosh(3) + exp(-3) + 4.8,
    }
    path = petab(
        observables="|".join([OBSERVABLES, *(f"y{i},{f},1" for i, f in enumerate(formulas))]),
        measurements="|".join([MEASUREMENTS, *(f"y{i},c0,1,1" for i in range(len(formulas)))]),
    )
    with mock.patch("sympy.parsing.sympy_parser.eval_expr", side_effect=SystemExit):
        parameters = Parameters(read_definition(path))
    names = [f"y{i}" for i in range(len(formulas))]
    (values,) = parameters.along(names, np.array([5.0]), np.array([[3.0, 4.0]]))
    np.testing.assert_allclose(values, list(formulas.values()))


def test_methods_get_the_bounds_and_no_nominal_value(petab, caplog):
    rows = f"{PARAMETERS}|k1,log10,1e-3,10,0.8125,1|a0,lin,0,5,1.375,1|spare,lin,0,1,1,1"
    task = learn_task(load_problem(petab(parameters=rows)))
    assert {name: (u.guess, u.bounds, u.scale) for name, u in task.unknowns.items()} == {
        "k1": (pytest.approx(0.1), (1e-3, 10), "log"),
        "a0": (2.5, (0, 5), "linear"),
    }
    assert task.initial[0] == 2.5
    assert not {0.8125, 1.375} & {*task.setup(task.experiments[0], task.guesses)[1]}
    assert "nothing depends on spare" in caplog.text


def test_a_run_fits_the_data_and_opens_without_the_files(cli, petab, tmp_path):
    rows = (f"y,c0,{t},{3 * a_at(t, k1=2)}" for t in (0, 0.3, 1, 3))
    path = petab(
        parameters=f"{PARAMETERS}|{K1}|gain,lin,-10,10,,1",
        observables=f"{OBSERVABLES}|y,gain * A,0.1",
        measurements="|".join([MEASUREMENTS, *rows]),
    )
    out = tmp_path / "out"
    call = ("run", "--problem", path, "--method", "least-squares", "--jobs", 1, "--out", out)
    assert cli(*call, "--no-figures").code == 0
    (run,) = pd.read_csv(out / "runs.csv").itertuples()
    assert run.negative_log_likelihood == pytest.approx(4 * normal(0, 0, 0.1), abs=1e-3)
    shutil.rmtree(path.parent)
    predicted = cli("predict", out / run.run, "--times", 2).csv()
    assert predicted.y[0] == pytest.approx(3 * a_at(2, k1=2), rel=1e-3)


def test_a_stored_problem_is_the_same_problem(petab, problem_file):
    measurements = f"{MEASUREMENTS},preequilibrationConditionId|y,c0,inf,1,c0"
    definition = read_definition(petab(measurements=measurements))
    stored = read_definition(problem_file(to_toml(definition)))
    assert stored.hash_on("learn") == definition.hash_on("learn")
    assert stored.learn.experiments[0].preequilibration == {}


def test_tables_as_a_spreadsheet_saves_them_are_the_same_problem(petab):
    clean = read_definition(petab())
    path = petab(measurements=f"{MEASUREMENTS},|,,,,|  || y ,c0,1,0.5,|")
    table = path.with_name("parameters.tsv")
    table.write_text(table.read_text(), encoding="utf-16", newline="\r\n")
    assert read_definition(path) == clean


def test_a_problem_file_wraps_one(petab, problem_from):
    petab(parameters=f"{PARAMETERS}|{K1}|half,log,0.01,1,0.25,1|a0,lin,0,5,1,1")
    page = (ROOT / "docs" / "petab.md").read_text(encoding="utf-8")
    example = re.search("```toml\n(.*?)```", page, re.DOTALL)[1]
    task = learn_task(problem_from(example.replace("conversion.yaml", "petab/mine.yaml")))
    assert list(task.unknowns) == ["k1", "half"]
    assert (task.unknowns["k1"].depends_on, task.unknowns["k1"].bounds) == ("state", (1e-3, 10))
    assert task.is_incomplete
    assert task.initial[0] == 1


def prior(kind, parameters):
    columns = "objectivePriorType,objectivePriorParameters"
    return {"parameters": f"{PARAMETERS},{columns}|{K1},{kind},{parameters}"}


def observing(formula):
    return {"observables": f"{OBSERVABLES}|y,{formula},1"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"yaml": YAML.replace("version: 1", "version: 2.0.0")}, "PEtab version 2.0.0"),
        ({"yaml": YAML + "extensions: {sciml: {}}"}, "extensions (sciml)"),
        ({"yaml": YAML + "- sbml_files: [other.xml]"}, "several problems"),
        ({"yaml": YAML.replace("model.xml", "model.xml, b.xml")}, "several SBML models"),
        ({"yaml": YAML.replace("parameters.tsv", "file:///parameters.tsv")}, "is a URL"),
        ({"yaml": YAML.replace("conditions.tsv", "none.tsv")}, "none.tsv: there is no such file"),
        ({"yaml": YAML + "  ]"}, "not valid YAML"),
        ({"observables": f"{OBSERVABLES},noiseDistribution|y,A,1,cauchy"}, "cauchy"),
        ({"observables": f"{OBSERVABLES},NoiseDistribution|y,A,1,laplace"}, "would be ignored"),
        (prior("normal", "1"), "line 2: objectivePriorParameters is '1'; write two"),
        (prior("normal", "1;0"), "k1: prior: sigma"),
        (prior("uniform", "20;30"), "parameter k1: its uniform prior leaves no room"),
        (observing("__import__('os').getcwd()"), "observable y: observableFormula"),
        (observing("A * 9^9^9^9^9^9"), "not a finite real number"),
        (observing("A * 1e99999999"), "not a finite real number"),
        (observing("(" * 2000 + "A" + ")" * 2000), "nests too deeply"),
        (observing("A * typo"), "typo"),
        ({"observables": f"{OBSERVABLES}|y,A,"}, "noiseFormula: it is empty"),
        ({"conditions": "conditionId,k3|c0,1"}, "unknown entity 'k3'"),
        ({"conditions": "conditionId|c1"}, "c0"),
        ({"measurements": f"{MEASUREMENTS}||y,c0,1,0~5"}, "line 3: measurement is '0,5'"),
        ({"measurements": f"{MEASUREMENTS}|y,c0,1,0,5"}, "it is no table"),
        ({"measurements": f"{MEASUREMENTS}|y,c0,-1,0"}, "line 2: a measurement is finite"),
        ({"measurements": MEASUREMENTS.replace(",", "~")}, "tabs separate the cells"),
        ({"measurements": MEASUREMENTS}, "no measurements"),
    ],
)
def test_the_rest_is_refused_by_name(petab, files, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_problem(petab(**files))


@pytest.mark.parametrize(
    ("kind", "ends", "bounds"),
    [("parameterScaleUniform", "-1;3", (0.1, 10)), ("uniform", "-1;3", (1e-3, 3))],
)
def test_a_uniform_prior_narrows_the_bounds(petab, kind, ends, bounds):
    task = learn_task(load_problem(petab(**prior(kind, ends))))
    assert task.unknowns["k1"].bounds == bounds
    assert not task.priors


@pytest.mark.parametrize("scale", ["lin", "log", "log10"])
@pytest.mark.parametrize("kind", ["", "log", "parameterScale"])
def test_priors_are_the_librarys(petab, kind, scale):
    kinds = {"k1": f"{kind}Normal" if kind else "normal"}
    kinds["a0"] = f"{kind}Laplace" if kind else "laplace"
    rows = "".join(f"|{name},{scale},1e-3,10,1,1,{kinds[name]},0.3;0.7" for name in kinds)
    path = petab(parameters=f"{PARAMETERS},objectivePriorType,objectivePriorParameters{rows}")
    values = np.array([[0.01, 4], [0.5, 0.2], [7, 1.5]])
    theirs = 0
    for name, column in zip(kinds, values.T, strict=True):
        density = Prior(kinds[name], (0.3, 0.7), (1e-3, 10), scale).pdf
        scaled = {"lin": column, "log": np.log(column), "log10": np.log10(column)}[scale]
        theirs -= np.log(density(scaled, x_scaled=True, rescale=kind == "parameterScale"))
    ours = learn_task(load_problem(path)).priors.negative_log(values)
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), rtol=1e-9)


def test_the_fit_honours_a_prior_and_the_score_leaves_it_out(petab, cli, tmp_path):
    path = petab(**prior("parameterScaleNormal", "-1;0.2"))
    result = cli("run", "--problem", path, "--method", "least-squares", "--out", tmp_path / "out")
    assert result.code == 0, result.err
    best = optimize.minimize_scalar(
        lambda u: normal(0.5, a_at(1, k1=10**u), 0.1) + normal(-1, u, 0.2), bounds=(-3, 1)
    )
    (fitted,) = (tmp_path / "out").glob("runs/*/parameters.csv")
    assert pd.read_csv(fitted).value[0] == pytest.approx(10**best.x, rel=1e-3)
    score = pd.read_csv(tmp_path / "out/runs.csv").negative_log_likelihood[0]
    assert score == pytest.approx(normal(0.5, a_at(1, k1=10**best.x), 0.1), rel=1e-3)


def test_laplace_noise_blanks_and_negative_sigmas_are_the_librarys(petab):
    a = a_at(1)
    readings = [  # formula, noise, scale, distribution; measured, predicted, sigma
        ("A", "0.1", "lin", "laplace", 0.4, a, 0.1),
        ("A", "0.2", "log", "laplace", 0.4, a, 0.2),
        ("A", "0.3", "log10", "laplace", 0.7, a, 0.3),
        ("B - 3 * A", "0.1 * y3", "lin", "normal", -1.2, 1 - 4 * a, 0.1 - 0.4 * a),
        ("0", "0.01", "lin", "normal", 0.02, 0, 0.01),
        ("A - A + 2", "spare", "lin", "laplace", 2.5, 2, 1),
    ]
    observables = "".join(f"|y{i},{','.join(row[:4])}" for i, row in enumerate(readings))
    measurements = "".join(f"|y{i},c0,1,{row[4]}," for i, row in enumerate(readings))
    path = petab(
        observables=f"{OBSERVABLES},observableTransformation,noiseDistribution{observables}"
        "|blank,1,noiseParameter1_blank,,",
        measurements=f"{MEASUREMENTS},noiseParameters{measurements}"
        "|blank,c0,1,1.1,0.1|blank,c0,2,0.7,0.2",
    )
    theirs = normal(1.1, 1, 0.1) + normal(0.7, 1, 0.2)
    theirs -= sum(calculate_single_llh(*row[4:6], *row[2:4], row[6]) for row in readings)
    assert at_nominal(path).negative_log_likelihood == pytest.approx(theirs, rel=1e-7)


@pytest.mark.parametrize("in_amounts", [True, False])
def test_what_a_species_stands_for_carries_over_into_a_new_volume(petab, in_amounts):
    path = petab(
        model=sbml(in_amounts),
        conditions="conditionId,cell,B|rest,2,2|c0,8,",
        measurements=f"{MEASUREMENTS},preequilibrationConditionId|y,c0,0,2,rest|y,c0,1,2,rest",
    )
    assert at_nominal(path).table[:, -1] == pytest.approx([1, 1])


def test_an_initial_assignment_does_not_see_the_equilibrated_state(petab):
    document = libsbml.readSBMLFromString(sbml())
    document.getModel().getInitialAssignment("k2").setMath(libsbml.parseL3Formula("0.4 * A"))
    path = petab(
        model=libsbml.writeSBMLToString(document),
        observables=f"{OBSERVABLES}|y,A / k2,1",
        measurements=f"{MEASUREMENTS},preequilibrationConditionId|y,c0,0,2,c0|y,c0,1,2,c0",
    )
    assert at_nominal(path).table[:, -1] == pytest.approx([a_at(inf) / 0.4] * 2)


def test_without_the_library_the_message_names_the_extra(cli, petab):
    with mock.patch.dict(sys.modules, {"petab.v1": None}):
        assert "stiffbench[petab]" in cli("inspect", petab()).refusal()


def test_the_suite_script_tells_right_from_wrong(petab, capsys):
    main = runpy.run_path(str(ROOT / "scripts" / "petab_suite.py"))["main"]
    folder = petab().parent
    for error, status in ((0, "passed"), (0.01, "wrong")):
        rows = f"{MEASUREMENTS.replace('measurement', 'simulation')}\ny,c0,1,{a_at(1) + error}"
        (folder / "simulatedData.tsv").write_text(rows.replace(",", "\t"))
        assert main(folder) == bool(error)
        assert f"1 {status}" in capsys.readouterr().out
