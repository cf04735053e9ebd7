"""`data` is enough to work from and betrays nothing, and its predictions score as a plug-in's."""

import json
import pickle
import re
from functools import partial
from zipfile import ZipFile

import numpy as np
import pytest
from samples import CHAIN, DECAY, ROOT, STIRRED, holds, one_reaction, run_here

from harness.commands.handing_out import Challenge, data_arrays
from harness.commands.scoring import outcome_of
from harness.tracks.registry import TRACKS
from methods.contract import Method, Surrogate
from methods.parts.emulator import Emulator
from problems.data.flows import STREAMS
from problems.errors import InputError
from problems.tasks import Need

MEASURED = """
t_end = 5.0
reactions = [{ equation = "A <=> B", k = "k1", kr = "k2" }]
species = { A = 1.0, B = 0.0 }
parameters = { k1 = 0.8, k2 = 0.6123, slow = 0.3, dilution = 1.0, y = "gain * A / dilution" }
[learn]
unknown = { k2 = 0.2, slow = 0.1, gain = 2.0, B = 0.05, share = 0.1 }
sigma = { y = "0.01 + share * y", A = 0.1 }
holdout = 0.3
[[learn.experiments]]
data = { t = [1, 2, 3, 4], y = [1.11, 0.92, 0.83, 0.74], dilution = [1, 2, nan, 1] }
[[learn.experiments]]
conditions = { k1 = "2 * slow" }
preequilibration = { k1 = 3.0 }
data = { t = [1, 2, 3, inf], A = [0.31, 0.42, 0.53, 0.64] }
"""
AWKWARD_RATES = one_reaction(
    'equation = "A -> B", rate = "max(k, 2 - A) * A^1.5 / (1 + B^2) * exp(-abs(t - 1) / -4)'
    ' + step(t - 1) * sqrt(A) - (B - floor(t)) * tanh(A - B)"',
    top='t_end = 2.0\nevents = [{ at = 1.5, set = { A = "B + k", B = "A" } }]',
    rest="[parameters]\nk = 1.2",
)


def documented(name):
    page = (ROOT / "docs" / "outside.md").read_text(encoding="utf-8")
    exec(re.search(rf"def {name}\(.*?(?=```)", page, re.DOTALL)[0], found := {"np": np})
    return found[name]


evaluated = documented("evaluate")


def opened(problem, track, profile="smoke"):
    challenge = Challenge.named(str(problem), {}, track, profile)
    data = data_arrays(challenge)
    return challenge, data, json.loads(data["about"].tobytes())


def any_curve(times, initial, parameters):
    """It depends on all that a set-up has."""
    weights = np.arange(1, len(parameters) + 1)
    return 0.1 + initial / (1 + np.arctan(times[:, None]) * np.tanh(weights @ parameters / 7) ** 2)


def estimates_for(guesses):
    return guesses * np.linspace(1.1, 1.4, len(guesses))


class AnyCurve(Surrogate):
    def __init__(self, task):
        super().__init__()
        self.task = task

    def predict(self, times, conditions=None):
        fitted = {name: value for name, (value, _) in self.estimates().items()}
        model = self.task.under(fitted | dict(conditions or {}))
        return any_curve(times, model.initial, model.system.parameter_values)

    def estimates(self):
        if not hasattr(self.task, "unknowns"):
            return {}
        values = estimates_for(self.task.guesses)
        return {n: (value, np.nan) for n, value in zip(self.task.unknowns, values, strict=True)}


class AnyCurves(Emulator):
    def predict_many(self, times, values):
        starts = zip(*self.task.starts(self.task.box.names, values), strict=True)
        return np.array([any_curve(times, *start) for start in starts])


def scores_of_a_plugin(problem, track_name):
    class Own(Method):
        track = track_name
        honours_events = True
        copes_with = frozenset(Need)

        def build(self, task):
            return (AnyCurves if track_name == "emulate" else AnyCurve)(task)

    fields = run_here(problem, Own(), profile="smoke").fields
    assert fields["status"] == "ok", fields["reason"]
    return fields["scores"]


def solved(data, about):
    return {"predicted": any_curve(data["test_times"], data["initial"], data["parameters"])}


def emulated(data, about):
    def each(part, times):
        starts = zip(data[f"{part}_initial"], data[f"{part}_parameters"], strict=True)
        return np.array([any_curve(data[times], *start) for start in starts])

    return {
        "predicted": each("test", "test_times"),
        "predicted_between": each("test", "test_times_between"),
        "predicted_outside": each("outside", "test_times"),
        "predicted_validation": each("validation", "test_times"),
    }


def learned(data, about):
    estimates, starts = estimates_for(data["guesses"]), []
    for setup, y, p in zip(
        about["setups"], data["setup_initial"], data["setup_parameters"], strict=True
    ):
        before = setup["before"]
        steady = [] if before is None else any_curve(np.array([np.inf]), *starts[before])[0]
        own = evaluated(setup["start"], u=estimates, s=steady)
        starts.append(
            [
                np.array([own.get(f"{letter}{i}", usual) for i, usual in enumerate(values)])
                for letter, values in (("y", y), ("p", p))
            ]
        )
    found = {"estimates": estimates}
    for name, part in (("predicted", "test"), ("predicted_fitted", "fitted")):
        if f"{part}_times" in data:
            rows = zip(data[f"{part}_setup"], data[f"{part}_times"], strict=True)
            found[name] = np.vstack([any_curve(np.array([t]), *starts[i]) for i, t in rows])
    return found


COSTS = {"data_seconds", "latency", "seconds_per_trajectory"}
MODELS = {"solve": solved, "learn": learned, "emulate": emulated}


def scores_from_outside(challenge, path, **arrays):
    np.savez(path, **arrays)
    outcome = outcome_of(challenge, path.read_bytes())
    assert outcome.fields["status"] == "ok"
    return outcome.fields["scores"]


@pytest.mark.parametrize(
    ("problem", "track", "further"),
    [
        (CHAIN, "solve", {"rmse"}),
        (CHAIN, "learn", {"nrmse_unseen"}),
        (MEASURED, "learn", {"nrmse_unseen", "negative_log_likelihood", "sum_of_squares"}),
        (MEASURED.replace("holdout = 0.3", "holdout = 0"), "learn", {"sum_of_squares"}),
        (DECAY, "emulate", {"nrmse_between", "nrmse_outside", "nrmse_p99"}),
    ],
    ids=["solve", "sampled", "measured", "in-sample", "emulate"],
)
def test_predictions_score_as_a_plugins_do(problem_file, tmp_path, problem, track, further):
    problem = problem_file(problem) if isinstance(problem, str) else problem
    challenge, data, about = opened(problem, track)
    arrays = MODELS[track](data, about) | {"case": data["case"]}
    scores = scores_from_outside(challenge, tmp_path / "own.npz", **arrays)
    inside = scores_of_a_plugin(problem, track)
    assert scores == pytest.approx({name: inside[name] for name in scores}, rel=1e-12, abs=0)
    assert inside.keys() - scores.keys() <= COSTS
    assert further <= scores.keys()

    needed = {name: arrays[name] for name in arrays.keys() & {"case", "predicted", "estimates"}}
    fewer = scores_from_outside(challenge, tmp_path / "own.npz", **needed)
    ranking = next(name for name in TRACKS[track].ranking if name in scores)
    assert fewer[ranking] == scores[ranking]
    assert "nrmse_between" not in fewer


def test_only_the_estimates_that_scoring_uses_are_required(problem_file, tmp_path):
    challenge, data, about = opened(problem_file(MEASURED), "learn")
    arrays = learned(data, about) | {"case": data["case"]}
    scores = partial(scores_from_outside, challenge, tmp_path / "own.npz")
    for index, name in enumerate(own["name"] for own in about["unknowns"]):
        without = arrays | {
            "estimates": np.where(np.arange(5) == index, np.nan, arrays["estimates"])
        }
        if name in ("k2", "B"):
            assert scores(**without) == scores(**arrays)
        else:
            with pytest.raises(InputError, match=f"follows from the unknown {name}"):
                scores(**without)


@pytest.mark.parametrize("problem", ["h2-ignition", AWKWARD_RATES], ids=["gas", "awkward"])
def test_the_written_rates_are_the_systems(problem_file, problem):
    if problem == "h2-ignition":
        pytest.importorskip("cantera")
    path = problem if problem == "h2-ignition" else problem_file(problem)
    challenge, data, about = opened(path, "solve")
    times, states = challenge.case.grid[::50], challenge.case.answer.states[::50]
    found = evaluated(about["rates"], times, y=states.T, p=data["parameters"])
    true = challenge.case.task.system.rhs(times, states)
    for index, column in enumerate(true.T):
        assert found[f"f{index}"] == pytest.approx(column, abs=1e-8 * np.abs(column).max())
    for event in about["events"]:
        jump = evaluated(event["formulas"], y=[0.3, 0.5], p=data["parameters"])
        assert [jump[name] for name in ("at0", "new_y0", "new_y1")] == [1.5, 1.7, 0.3]
    assert len(about["events"]) == (problem != "h2-ignition")


def numbers_in(data):
    return np.concatenate([np.ravel(array).astype(float) for array in data.values()])


@pytest.mark.parametrize(
    ("problem", "track"),
    [(CHAIN, "solve"), (CHAIN, "learn"), (DECAY, "emulate"), (STIRRED, "step")],
    ids=list(TRACKS),
)
def test_the_file_opens_anywhere_and_holds_no_answer(cli, tmp_path, problem, track):
    path = tmp_path / "data.npz"
    assert cli("data", problem, "--track", track, "--profile", "smoke", "--out", path).code == 0
    with ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:  # NPZ.jl reads these versions and types
                assert np.lib.format.read_magic(file) == (1, 0)
                assert np.lib.format.read_array_header_1_0(file)[2].str in ("<f8", "<i8", "|u1")
    case = Challenge.named(str(problem), {}, track, "smoke").case
    answers = {
        "solve": lambda: [case.answer.states[1:]],
        "learn": lambda: [case.unseen.states[1:]],
        "emulate": lambda: [own.states[:, 1:] for own in (case.answer, case.between, case.outside)],
        "step": lambda: [case.truth.states[-1, :, 2]],  # every flow has the same inflows and start
    }
    given = numbers_in(np.load(path, allow_pickle=False))
    for states in answers[track]():
        assert len(own := states[states > 1e-3]) and not np.isin(own, given).any()


def test_withheld_values_and_held_out_readings_change_nothing_but_the_checksum(problem_file):
    challenge, data, about = opened(problem_file(MEASURED), "learn")
    held = challenge.case.unseen.states
    text = MEASURED.replace("0.6123", "0.777")
    for reading in held[~np.isnan(held)]:
        text = text.replace(f"{reading:g}", "0.99")
    other = opened(problem_file(text), "learn")[1]
    assert text.count("0.99") == 2
    differing = [n for n in data if not np.array_equal(data[n], other[n], equal_nan=True)]
    assert differing == ["case"]
    assert "0.6123" not in str(about)


def test_a_missing_reaction_is_not_among_the_rates(problem_file):
    text = CHAIN.read_text().replace("unknown = { k2 = 2.0 }", "missing_reactions = [2]")
    _, data, about = opened(problem_file(text), "learn")
    assert about["parameters"] == ["k1"]
    assert evaluated(about["rates"], y=[1.0, 1.0, 1.0], p=data["parameters"])["f2"] == 0


def test_the_step_task_cannot_reach_the_scored_flow_or_the_users_file(problem_file, tmp_path):
    np.save(tmp_path / "all-cells.npy", np.random.default_rng(0).random((300, 4)))
    text = STIRRED.read_text().replace("train = 4000", 'states = "all-cells.npy"')
    case = opened(problem_file(text), "step")[0].case
    content = pickle.dumps(case.task)
    assert STREAMS["test"].to_bytes(16, "little") not in content
    assert b"all-cells" not in content
    assert holds(case.task, case.task.train.after[0, 2])
    for states in (case.answer.cells.states, case.answer.states, case.truth.states[-1]):
        assert not any(holds(case.task, value) for value in states[:, 2] if value)
