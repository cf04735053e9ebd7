"""`stiffbench.load`, on the stored runs of earlier releases."""

import numpy as np
import pandas as pd
import pytest
from samples import DATA

import stiffbench
from stiffbench import InputError

DT = 0.05


def stored(name):
    return next(DATA.glob(f"format-2/runs/{name}_s0_*"))


@pytest.fixture(scope="module")
def cells():
    return np.random.default_rng(0).random((64, 4)) ** 2 * [0.4, 0.3, 1e-2, 0.2]


@pytest.mark.parametrize("method", ["step-net", "isat"])
def test_a_step_is_that_of_the_command(cli, tmp_path, cells, method):
    model = stiffbench.load(run := stored(f"stirred_{method}"))
    pd.DataFrame(cells, columns=model.species).to_csv(path := tmp_path / "cells.csv", index=False)
    printed = cli("predict", run, "--cells", path, "--why", "--strictness", 2).csv()
    states, reasons = model.step(cells, DT, strictness=2, why=True)
    assert states == pytest.approx(printed[model.species].to_numpy(), rel=1e-6)
    assert list(reasons) == list(printed.reason)
    assert "trusted" not in model.step(cells + 5, DT, why=True)[1]
    assert model.step(cells[0], DT).shape == (4,)
    assert model.step([], DT).shape == (0, 4)


def test_threads_share_the_cells_of_a_step(cells):
    found = stiffbench.load(stored("stirred_rodas-step"), threads=2).step(cells, DT)
    assert found == pytest.approx(stiffbench.solver(DATA / "stirred.toml").step(cells, DT), 1e-2)


@pytest.mark.parametrize(
    ("run", "conditions"),
    [
        ("decay_deeponet", {"A": [0.6, 1.4], "k1": 2}),
        ("decay_rodas", {}),
        ("exchange_least-squares", {}),
        ("stirred_step-net", {"B": [0.1, 0.2]}),
    ],
)
def test_trajectories_are_those_of_predict_on_each_track(run, conditions):
    model, times = stiffbench.load(stored(run)), [1, 0, 0.5]
    rows = pd.DataFrame(conditions) if conditions else None
    table = stiffbench.predict(stored(run), times, conditions=rows)
    wanted = table[model.species].to_numpy().reshape(-1, len(times), len(model.species))
    assert np.array_equal(model.trajectories(times, **conditions), wanted)


@pytest.mark.parametrize(
    ("run", "call", "message"),
    [
        ("decay_deeponet", lambda m: m.step(m.initial, 1), "takes no cells"),
        ("decay_deeponet", lambda m: m.trajectories([1], A=[1, 9]), "row 1: A = 9 is outside"),
        ("decay_deeponet", lambda m: m.trajectories([99]), "after the end of training"),
        ("stirred_rodas-step", lambda m: m.step(m.initial, DT, why=True), "no guard"),
        ("stirred_rodas-step", lambda m: m.step(m.initial, 1), "dt is outside"),
        ("stirred_rodas-step", lambda m: m.step(m.initial, DT, k1=5), "k1 was 10"),
        ("stirred_rodas-step", lambda m: m.step(m.initial, DT, strictness=0.5), "from 1 up"),
    ],
)
def test_what_the_run_does_not_cover_is_refused(run, call, message):
    with pytest.raises(InputError, match=message):
        call(stiffbench.load(stored(run)))


def test_a_run_of_parcels_is_given_what_follows_the_time(cli, tmp_path, problem_file):
    path = problem_file(
        'reactions = [{ equation = "A -> B", k = "light" }]\n[species]\nA = 1\nB = 0\n'
        '[parameters]\nlight = "2 + sin(t)"\n[step]\ndt = 0.1\nparcels = { duration = 2 }'
    )
    options = "--method", "rodas-step", "--profile", "smoke", "--no-figures", "--jobs", 1
    assert cli("run", "--problem", path, *options, "--out", tmp_path / "out").code == 0
    model = stiffbench.load(next(tmp_path.glob("out/runs/*")))
    found = model.step([[1, 0]] * 2, 0.1, light=[1, 3])
    assert found[:, 0] == pytest.approx(np.exp([-0.1, -0.3]), rel=1e-3)
    with pytest.raises(InputError, match="give light"):
        model.step([1, 0], 0.1)


def test_a_packed_run_says_how_to_make_its_weights():
    with pytest.raises(InputError, match="without weights; make them with: stiffbench run"):
        stiffbench.load(DATA / "packed" / "runs" / stored("decay_deeponet").name)
