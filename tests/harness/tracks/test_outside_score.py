"""`score` with files as people make them, and what the other commands do with its rows."""

import json
import pickle
import runpy
import sys
import zipfile
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from samples import CHAIN, DECAY, ROOT, STIRRED, chain_solution

from harness.store import run_folders


@pytest.fixture(scope="module")
def data(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("outside") / "data.npz"
    assert cli("data", CHAIN, "--track", "solve", "--out", path).code == 0
    return dict(np.load(path))


@pytest.fixture
def score(cli, tmp_path):
    def call(file, *options, problem=CHAIN, track="solve", name="mine"):
        if isinstance(file, dict):
            np.savez(path := tmp_path / "own.npz", **file)
        else:
            path = file
        named = ("--track", track, "--predictions", path, "--name", name)
        return cli("score", problem, *named, "--out", tmp_path / "out", "--no-figures", *options)

    return call


def runs_of(tmp_path):
    return pd.read_csv(tmp_path / "out" / "runs.csv")


def off_by(data, shift=0.01):
    """A has the peak 1, and B the peak 0.5."""
    states = chain_solution(data["test_times"]) + np.array([shift, 0, 0])
    return {"case": data["case"], "predicted": states}


AS_SAVED = {
    "single": lambda y, _: {"predicted": y.astype(np.float32)},
    "species first": lambda y, _: {"predicted": y.T.copy()},
    "column-major": lambda y, _: {"predicted": np.asfortranarray(y).astype(">f8")},
    "a batch of one": lambda y, data: {"predicted": y[None], "case": np.float32([data["case"]])},
    "named columns": lambda y, _: {"predicted": y[:, [2, 0, 1]], "species": ["C", "A", "B"]},
    "names in bytes": lambda y, _: {
        "predicted": y[:, ::-1],
        "species": np.frombuffer(b'["C", "B", "A"]', np.uint8),
    },
    "beside the data": lambda y, data: data,
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_scores_the_same(score, data, tmp_path, form):
    arrays = off_by(data)
    result = score(arrays | AS_SAVED[form](arrays["predicted"], data))
    assert result.code == 0, result.err
    assert runs_of(tmp_path).nrmse_major[0] == pytest.approx(0.01, rel=1e-4)


MISTAKES = {
    "give it 200 test_times by 3 species": lambda y: {"predicted": y[1:]},
    "another order than A, B, C": lambda y: {"predicted": y[:, [1, 2, 0]]},
    "Did you mean 'predicted'": lambda y: {"predictions": y},
    "unknown species 'D'": lambda y: {"species": ["A", "B", "D"]},
    "name each once": lambda y: {"species": ["A", "B", "B"]},
    "it holds complex128": lambda y: {"predicted": y + 0j},
    "it is a pickle": lambda y: {"predicted": y.astype(object)},
    "that of other data": lambda y: {"case": 1},
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_and_adds_no_row(score, data, tmp_path, cause):
    arrays = off_by(data)
    assert cause in score(arrays | MISTAKES[cause](arrays["predicted"])).refusal()
    assert not (tmp_path / "out").exists()


def test_other_files_and_calls_are_refused(cli, score, data, tmp_path):
    arrays, path = off_by(data), tmp_path / "other.npz"
    assert "no array 'case'" in score({"predicted": arrays["predicted"]}).refusal()
    assert "same problem" in score(arrays, "--param", "k1=2").refusal()
    assert "same problem" in score(arrays, track="learn").refusal()
    assert "solve, learn; name one" in score(arrays, track="emulate").refusal()
    assert "name one" in cli("data", CHAIN, "--out", path).refusal()
    assert "choose another" in score(arrays, name="PINN").refusal()
    for name in ("<b>x</b>", "a|b", "=1+1", "$x$", "", "x" * 41):
        assert "letters and digits" in score(arrays, name=name).refusal()
    assert "no such file" in score(path).refusal()
    path.write_bytes(pickle.dumps(arrays))
    assert "no .npz file" in score(path).refusal()
    np.savez(path, case=data["case"])
    with zipfile.ZipFile(path, "a") as archive, archive.open("predicted.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "the shape (1000000000000, 3)" in score(path).refusal()


def test_nan_is_a_diverged_run_as_for_any_method(score, data, tmp_path):
    arrays = off_by(data)
    arrays["predicted"][-1, 1] = np.nan
    assert "B is not finite at t = 10" in score(arrays).err
    assert list(runs_of(tmp_path).status) == ["diverged"]


def test_seeds_share_a_row_among_the_others(cli, score, data, tmp_path):
    out = tmp_path / "out"
    for seed, shift in ((0, 0.09), (1, 0.03), (0, 0.01)):
        assert score(off_by(data, shift), "--seed", seed).code == 0
    call = ("run", "--problem", CHAIN, "--method", "constant", "--profile", "smoke", "--jobs", 1)
    table = cli(*call, "--no-figures", "--out", out).out
    assert "outside" in table and "earlier version" not in table
    mine, constant = pd.read_csv(out / "leaderboard.csv").itertuples()
    assert (mine.method, mine.rank, mine.runs, constant.rank) == ("mine", 1, 2, 2)
    assert mine.nrmse_major == pytest.approx(0.02, rel=1e-4)
    assert np.isnan([mine.seconds, mine.speedup]).all()
    assert "2 reproduce, 0 differ" in cli("verify", out, "--method", "mine").out

    folder = out / runs_of(tmp_path).query("method == 'mine'").run.iloc[0]
    assert "made outside" in cli("predict", folder).refusal()
    np.savez(folder / "submitted.npz", **off_by(data, 0.05))
    assert "differs: nrmse_major" in cli("verify", folder).out


def test_a_plugin_of_the_same_name_is_another_row(cli, score, data, tmp_path):
    assert score(off_by(data)).code == 0
    (run,), _ = run_folders.load_runs(tmp_path / "out")
    plugins = run.record.model_copy(update={"is_outside": False, "code_hash": "its own"})
    run_folders.save_run(tmp_path / "out", plugins, {})
    table = score(off_by(data)).out
    assert table.count("1/1") == 2 and "earlier version" not in table


def test_the_ranking_score_alone_makes_a_row_on_learn(cli, score, tmp_path):
    assert cli("data", CHAIN, "--track", "learn", "--out", tmp_path / "data.npz").code == 0
    data = np.load(tmp_path / "data.npz")
    t = data["test_times"]
    states = 0.5 * chain_solution(t) + 0.2 * np.outer(np.exp(-t / 2), [0, 1, -1]) + [0, 0, 0.2]
    arrays = {"case": data["case"], "predicted": states, "estimates": [0.5]}
    assert score(arrays, track="learn").code == 0
    (row,) = pd.read_csv(tmp_path / "out" / "leaderboard.csv").itertuples()
    assert row.nrmse_unseen < 1e-6 and np.isnan(row.nrmse_major)
    assert run_folders.load_runs(tmp_path / "out")[0][0].constants()["k2"][0] == 0.5


def test_the_example_fits_an_emulator_with_numpy_alone(cli, score, tmp_path):
    files = [str(tmp_path / name) for name in ("data.npz", "predictions.npz")]
    assert cli("data", DECAY, "--track", "emulate", "--out", files[0]).code == 0
    with mock.patch.object(sys, "argv", ["example", *files]):
        runpy.run_path(ROOT / "examples" / "numpy_emulator.py")
    assert score(files[1], problem=DECAY, track="emulate").code == 0
    (run,) = runs_of(tmp_path).itertuples()
    assert run.nrmse_major < 1e-5 < run.nrmse_outside * 1e3 < 10
    assert np.isnan([run.nrmse_between, run.speedup, run.seconds, run.data_seconds]).all()
    refusal = score(files[1], "--profile", "smoke", problem=DECAY, track="emulate").refusal()
    assert "--profile" in refusal


def onnx_model(path, signature, body, **metadata):
    onnx = pytest.importorskip("onnx")
    head = '<ir_version: 9, opset_import: ["" : 18]>'
    model = onnx.parser.parse_model(f"{head} own {signature} {{ {body} }}")
    onnx.helper.set_model_props(model, {key: json.dumps(own) for key, own in metadata.items()})
    onnx.save(model, path)
    return path


IDLE = "next_state = Identity(state)"


def test_an_onnx_model_runs_in_the_loop_and_is_timed(cli, score, tmp_path):
    def scored(name, signature, body):
        path = onnx_model(tmp_path / "own.onnx", signature, body)
        result = score(path, "--profile", "smoke", problem=STIRRED, track="step", name=name)
        assert result.code == 0, result.err
        return runs_of(tmp_path).set_index("method").loc[name]

    idle = scored("idle", "(float[N, 4] state) => (float[N, 4] next_state)", IDLE)
    assert idle.nrmse_change == pytest.approx(1, rel=1e-4) and idle.fallback_share == 0
    assert idle.nrmse_flow > 0.05 and idle.seconds_per_cell > 0 and idle.speedup > 0
    assert pd.isna([idle.break_even, idle.seconds, idle.data_seconds]).all()

    signature = "(double[N, 4] state, double[N] dt) => (double[N, 4] next_state, bool[N] in_range)"
    shy = scored("shy", signature, f"{IDLE} in_range = Less(dt, dt)")
    assert shy.nrmse_flow < 0.01 and shy.fallback_share == 1
    (tmp_path / "own.onnx").unlink()
    (tmp_path / "cells.csv").write_text("A,B,AB,C\n1,1,0,0\n")
    stepped = cli("predict", tmp_path / "out" / shy.run, "--cells", tmp_path / "cells.csv").csv()
    assert stepped.fell_back[0] == 1 and stepped.C[0] > 0.1
    assert "2 reproduce" in cli("verify", tmp_path / "out").out


@pytest.mark.parametrize(
    ("signature", "body", "cause"),
    [
        ("(float[N, 4] x) => (float[N, 4] next_state)", "next_state = Neg(x)", "input 'x'"),
        ("(float[N, 4] state) => (float[N, 4] y)", "y = Neg(state)", "name its output"),
        ("(float[1, 4] state) => (float[1, 4] next_state)", IDLE, "dynamic"),
        ("(float[N, 3] state) => (float[N, 3] next_state)", IDLE, "4 column(s): A, B, AB, C"),
        (
            "(float[N, 4] state) => (float[4, N] next_state)",
            "next_state = Transpose(state)",
            "in the shape (4, 1)",
        ),
        ("(float[N, 4] state) => (float[N, 4] next_state)", IDLE, "metadata give the species"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(score, tmp_path, signature, body, cause):
    names = {"species": ["B", "A", "AB", "C"]} if "metadata" in cause else {}
    path = onnx_model(tmp_path / "own.onnx", signature, body, **names)
    assert cause in score(path, "--profile", "smoke", problem=STIRRED, track="step").refusal()


def test_weights_beside_a_model_are_stored_with_it(cli, score, tmp_path):
    onnx, path = pytest.importorskip("onnx"), tmp_path / "own.onnx"
    signature = "(double[N, 4] state) => (double[N, 4] next_state)"
    model = onnx.load(onnx_model(path, signature, "next_state = MatMul(state, w)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4), "w"))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    call = partial(score, path, "--profile", "smoke", problem=STIRRED, track="step")
    assert call().code == 0
    (tmp_path / "weights").unlink()
    assert "weights" in call().refusal()
    stepped = cli("predict", tmp_path / "out" / runs_of(tmp_path).run[0], "--times", 0.1).csv()
    assert list(stepped.iloc[0]) == [0.1, 1, 0.5, 0, 0]


def test_arrays_cannot_run_in_the_loop(score):
    pytest.importorskip("onnx")
    result = score({"predicted": [1]}, "--profile", "smoke", problem=STIRRED, track="step")
    assert "ONNX file" in result.refusal()
