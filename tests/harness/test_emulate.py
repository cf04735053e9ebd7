"""The emulate track, on a problem with a closed form."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from samples import DECAY, ENZYME, chain_solution, exported, holds, run_here

import stiffbench
from harness.runs.monitor import RunMonitor
from harness.runs.run import seed_everything
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.aligned_net import AlignedNet
from methods.cvode import Cvode
from methods.deeponet import DeepOnet
from methods.flow_map import FlowMap
from methods.interpolation import Interpolation
from methods.latent_ode import LatentOde
from methods.mlp import Mlp
from methods.parts.emulator import loss_weights
from problems.data.examples import ExampleSets
from problems.problem import load_problem

pytestmark = pytest.mark.xdist_group("emulate")


class Ticks:
    """A clock on which a second lasts for 250 readings."""

    def __init__(self):
        self.now = 0.0

    def __call__(self):
        self.now += 1 / 250
        return self.now, self.now


def closed_form(times, a, k1):
    return a * chain_solution(np.asarray(times, float), k1, 0.25)


@pytest.fixture(scope="module")
def runs(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("emulate")
    settings = ("--set", "steps=400", "--set", "hidden=32x2", "--device", "cpu")
    settings += ("--set", "flow-map.steps=700")
    result = cli("run", "--problem", DECAY, "--track", "emulate", *settings, "--out", out)
    assert result.code == 0, result.err
    assert (out / "figures" / "decay_emulate_speed.png").exists()
    table = pd.read_csv(out / "runs.csv").set_index("method")
    return table.assign(folder=[out / run for run in table.run])


def test_conditions_are_disjoint_space_filling_and_solved_right():
    sets = ExampleSets(load_problem(DECAY))
    inside = np.concatenate([sets.values[part] for part in ("train", "validation", "test")])
    assert len(np.unique(inside, axis=0)) == 280
    assert sets.box.contains(inside).all()
    assert not sets.box.contains(sets.values["outside"]).all(axis=1).any()
    counts = np.histogram(np.log2(sets.values["train"][:, 1]), bins=8, range=(-1, 1))[0]
    assert np.ptp(counts) <= 2
    examples = sets.generate("test")
    expected = [closed_form(sets.times, *row) for row in examples.values]
    np.testing.assert_allclose(examples.states, expected, atol=1e-7)


def test_the_task_holds_no_test_trajectory():
    case = TRACKS["emulate"].case(CaseRequest(load_problem(DECAY)))
    assert holds(case.task, case.task.train.states[3, 9, 0])
    assert holds(case.task, case.task.train.values[3, 1])
    for answer in (case.answer, case.between, case.outside):
        assert not holds(case.task, answer.states[9, 0])
        assert not any(holds(case.task, own["k1"]) for own in answer.conditions)
    assert not np.isin(case.between.times, case.task.resolved_times).any()
    # Nor can it draw the conditions again.
    offered = {name for name in dir(case.task.box) if callable(getattr(case.task.box, name))}
    assert {name for name in offered if not name.startswith("__")} == {"at", "contains", "of"}


def test_each_method_is_accurate_and_conserves(runs):
    limits = {
        "cvode": 1e-5,
        "rodas-batch": 1e-6,
        "interpolation": 1e-5,
        "aligned-net": 1e-3,
        "deeponet": 3e-3,
        "mlp": 5e-3,
        "latent-ode": 5e-3,
        "flow-map": 5e-2,
    }
    assert (runs.nrmse_major < pd.Series(limits)[runs.index]).all(), runs.nrmse_major
    assert (runs.nrmse_between < 2 * pd.Series(limits)[runs.index]).all(), runs.nrmse_between
    assert (runs.conservation_error < 1e-6).all()
    assert (runs.nrmse_major <= runs.nrmse_worst).all()
    assert runs.nrmse_outside["deeponet"] > runs.nrmse_major["deeponet"]


@pytest.mark.parametrize("method", ["deeponet", "interpolation"])
def test_the_quick_way_on_the_scored_grid_gives_what_other_times_do(runs, method):
    whole = stiffbench.predict(runs.folder[method])
    some = stiffbench.predict(runs.folder[method], whole.t[::7])
    np.testing.assert_allclose(some, whole[::7], atol=1e-6)


def test_every_row_is_raced_at_its_own_error(runs):
    """The arithmetic is tested with a fake clock, in test_yardstick.py."""
    assert (runs.speedup <= runs.speedup_cvode).all()
    assert runs.solver_rtol["interpolation"] < runs.solver_rtol["flow-map"]
    assert list(runs.step_speedup.dropna().index) == ["flow-map"]
    assert set(runs.break_even.dropna().index) == set(runs.index) - {"cvode", "rodas-batch"}


@pytest.mark.parametrize(
    "text", ["A,k1\n0.7,1.5\n1.2,0.6\n", "My runs\n\nK1;a (mM)\n1,5;0,7\n0,6;1,2"]
)
def test_predict_takes_a_table_of_conditions_and_any_times(cli, runs, tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    call = ("predict", runs.folder["interpolation"], "--conditions", tmp_path / "mine.csv")
    table = cli(*call, "--times", "3.3,0,0.004").csv()
    assert list(table.trajectory) == [1, 1, 1, 2, 2, 2]
    expected = [closed_form([3.3, 0, 0.004], *row) for row in ((0.7, 1.5), (1.2, 0.6))]
    np.testing.assert_allclose(table[list("ABC")], np.concatenate(expected), atol=5e-5)
    assert len(cli(*call).csv()) == 2 * 60


def test_predict_refuses_what_is_out_of_range(cli, runs, tmp_path):
    call = ("predict", runs.folder["deeponet"], "--times", "1")
    (path := tmp_path / "mine.csv").write_text("A\n1\n1.6\n")
    assert "line 3: A = 1.6 is outside" in cli(*call, "--conditions", path).refusal()
    assert len(cli(*call, "--conditions", path, "--extrapolate").csv()) == 2
    assert "outside the range" in cli(*call, "--param", "k1=3").refusal()
    assert "varied condition 'B'" in cli(*call, "--param", "B=3").refusal()


@pytest.mark.parametrize("method", ["aligned-net", "deeponet", "latent-ode", "mlp"])
def test_an_exported_network_gives_what_predict_does(cli, runs, tmp_path, method):
    session, metadata = exported(cli, runs.folder[method], tmp_path / "model.onnx")
    assert (metadata["species"], metadata["units"]["A"]) == (list("ABC"), "mM")
    assert metadata["valid_range"] == {"A": [0.5, 1.5], "k1": [0.5, 2]}
    conditions = pd.DataFrame({"A": np.linspace(0.5, 1.6, 7), "k1": 1.3})
    times = np.array([0, 0.003, 2.2, 10])
    states, in_range = session.run(None, {"conditions": conditions.to_numpy(), "times": times})
    ours = stiffbench.predict(runs.folder[method], times, conditions=conditions, extrapolate=True)
    np.testing.assert_allclose(states.reshape(-1, 3), ours[list("ABC")], atol=1e-5)
    assert list(in_range) == [True] * 6 + [False]


def test_an_exported_flow_map_rolls_out_as_predict_does(cli, runs, tmp_path):
    session, metadata = exported(cli, runs.folder["flow-map"], tmp_path / "model.onnx")
    assert metadata["parameters"] == ["k1"]
    conditions = pd.DataFrame({"A": np.linspace(0.6, 1.4, 7), "k1": 1.3})
    ours = stiffbench.predict(runs.folder["flow-map"], conditions=conditions)
    inputs = {"state": np.outer(conditions.A, [1, 0, 0]), "parameters": np.full((7, 1), 1.3)}
    for dt in np.diff(ours.t.unique(), prepend=0):
        inputs["state"], in_range = session.run(None, inputs | {"dt": np.full(7, dt)})
        assert in_range.all()
    np.testing.assert_allclose(
        inputs["state"], ours.groupby("trajectory").last()[list("ABC")], atol=1e-4
    )
    inputs["state"][0, 0], inputs["parameters"][1] = 9, 9
    shortest, longest = metadata["dt_range"]
    dt = np.array([0.1, 0.1, 2 * longest, shortest / 2, -0.1, shortest, 0.1])
    assert list(session.run(None, inputs | {"dt": dt})[1]) == [False] * 5 + [True] * 2

    # Each species lies in its own range, but no trajectory has much A and much C at once.
    a, b, c = np.random.default_rng(0).uniform(0, [1.4, 0.6, 1.2], (500, 3)).T
    inputs = {"state": np.column_stack([a, b, c]), "parameters": np.ones((500, 1))}
    new, in_range = session.run(None, inputs | {"dt": np.ones(500)})
    true = np.outer(a, closed_form([1], 1, 1)) + np.outer(b, [0, np.exp(-0.25), -np.expm1(-0.25)])
    errors = np.abs(new - true - np.outer(c, [0, 0, 1])).max(axis=1)
    assert errors[in_range].max() < 0.05 < 0.1 < errors.max()


def test_only_neural_emulators_are_exported(cli, runs, tmp_path):
    pytest.importorskip("onnxscript")
    assert (
        "only a network" in cli("export", runs.folder["cvode"], "--onnx", tmp_path / "x").refusal()
    )


def test_fewer_examples_are_the_first_of_more_and_meet_the_same_tests():
    few, many = (ExampleSets(load_problem(DECAY, {"emulate.train": n})).values for n in (8.0, 50.0))
    assert (len(few["train"]), len(many["train"])) == (8, 50)
    for part, values in few.items():
        np.testing.assert_array_equal(values, many[part][: 8 if part == "train" else None])


@pytest.mark.parametrize("count", ["3", "20.5"])
def test_a_number_of_examples_that_cannot_be_is_refused(cli, count):
    assert "train" in cli("inspect", DECAY, "--param", f"emulate.train={count}").refusal()


@pytest.mark.parametrize("kind", [AlignedNet, DeepOnet, FlowMap, Interpolation, LatentOde, Mlp])
def test_an_emulator_learns_from_eight_examples_in_every_stage_of_a_short_budget(kind):
    task = ExampleSets(load_problem(DECAY, {"emulate.train": 8})).task()
    method = kind(steps=10**6, hidden="16x2") if "steps" in kind.model_fields else kind()
    seed_everything(100)
    monitor = RunMonitor(100, torch.device("cpu"), lambda _: 0.0, lambda _: None, max_seconds=1.0)
    monitor._clock = SimpleNamespace(read=Ticks(), paused=nullcontext)
    predicted = method.fit(task, monitor).predict_many(task.times, task.validation.values)
    assert np.sqrt(np.mean((predicted - task.validation.states) ** 2)) < 0.05


def test_rates_that_depend_on_time(problem_file):
    path = problem_file(ENZYME.read_text() + "[emulate]\nvary = { S = [0.5, 1.5] }")
    assert run_here(path, Cvode(), profile="smoke").fields["scores"]["nrmse_major"] < 1e-3
    assert run_here(path, FlowMap(), profile="smoke").fields["status"] == "skipped"


def test_a_files_major_species_count_in_the_loss_as_in_the_score(problem_from):
    case = TRACKS["emulate"].case(
        CaseRequest(problem_from('major = ["B"]\n' + DECAY.read_text()), True)
    )
    assert list(case.answer.major) == [False, True, False]
    np.testing.assert_allclose(loss_weights(case.task) * case.task.peak, [0.1, 1, 0.1])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("A = [0.5, 1.5]", "a = [0.5, 1.5]", "Did you mean 'A'"),
        ("[0.5, 1.5]", "[1.5, 0.5]", "lower value first"),
        ("[0.5, 1.5]", "[-1, 1]", "negative"),
        ("[0.5, 2.0]", "[0, 2.0]", "log scale needs positive"),
        ("train = 200", "train = 100000", "numbers; lower train"),
    ],
)
def test_a_faulty_table_is_refused(cli, problem_file, old, new, cause):
    assert (
        cause
        in cli(
            "inspect", problem_file(DECAY.read_text().replace("= 60", "= 600").replace(old, new))
        ).refusal()
    )
