"""Readings at infinity and pre-equilibration, where a plateau comes first."""

import numpy as np
import pytest
from samples import quiet_monitor

from methods.crnn import Crnn
from methods.parts.learn.simulator import Simulator
from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.data.observations import learn_task
from problems.data.replay import Replay

AT_INFINITY = "data = { t = [inf], A = [7] }"
EQUILIBRATED = "experiments = [{ preequilibration = {}, data = { t = [0], A = [7] } }]"


def model(reactions, species="A = 2", events="", experiment=AT_INFINITY):
    """Each reaction is `equation: rate`. The unknown k is 1."""
    pairs = (reaction.split(": ") for reaction in reactions.split("; "))
    entries = ", ".join(f'{{ equation = "{e}", rate = "{rate}" }}' for e, rate in pairs)
    return (
        f"t_end = 1\nreactions = [{entries}]\nspecies = {{ {species} }}\nevents = [{events}]\n"
        f"[learn]\nholdout = 0\nunknown.k = 1\n{experiment}"
    )


def exchange(a, b, forward, back):
    return f"{a} -> {b}: {forward} * k * {a}; {b} -> {a}: {back} * {b}"


def cycle(pace):
    return f"A -> B: {pace} * k * A / 3; B -> C: {pace} * B / 7; C -> A: {pace} * C / 11"


FED, THREE = "A ->: k * A / 2; -> A: ", "A = 3, B = 9, C = 9"
PLATEAUS = {
    "late input": (FED + "1 + 2 * step(t - 500)", "A = 2", "", 6),
    "input past the first horizon": (FED + "1 + 2 * step(t - 1e12)", "A = 2", "", 6),
    "smooth late input": (FED + "2 + tanh(t / 100 - 50)", "A = 2", "", 6),
    "late window": ("A ->: k * A * step(t - 5000) * step(5001 - t)", "A = 2", "", 2 / np.e),
    "late dose": (cycle(1e3), THREE, '{ at = 700, set = { B = "B + 21" } }', 6),
    "far dose": (exchange("A", "B", 1, 1), "A = 1, B = 1", "{ at = 1e11, set = { B = 5 } }", 3),
    "late trigger": (cycle(1), THREE, '{ when = "t - 1e4", set = { B = "B + 21" } }', 6),
    "slow": (exchange("A", "B", 1e-9, 3e-9), "A = 1, B = 1", "", 1.5),
    "slower than the first horizon": (exchange("A", "B", 1e-20, 3e-20), "A = 1, B = 1", "", 1.5),
    "slow beside fast": (
        f"{exchange('A', 'B', 1e-9, 3e-9)}; {exchange('C', 'D', 1e3, 1e3)}",
        "A = 1, B = 1, C = 1, D = 0",
        "",
        1.5,
    ),
    "slow between fast": (
        "; ".join(
            exchange(*step) for step in [("A", "B", 1, 1), ("B", "C", 1e-9, 3e-9), ("C", "D", 1, 1)]
        ),
        "A = 1, B = 1, C = 1, D = 1",
        "",
        1.5,
    ),
    "rounding in a fast cycle": (cycle(1e7), THREE, "", 3),
}


@pytest.mark.parametrize("name", PLATEAUS)
def test_a_plateau_is_no_steady_state(problem_from, name):
    *parts, right = PLATEAUS[name]
    for experiment in (AT_INFINITY, EQUILIBRATED):
        task = learn_task(problem_from(model(*parts, experiment)))
        scored = Replay(task, FittedMechanism(task).predict, {}).states
        fitted = Simulator(task, 1e-5)(task.guesses)[0]
        assert scored[0, 0] == pytest.approx(right, rel=1e-5)
        assert fitted[0, 0] == pytest.approx(right, rel=1e-3)


@pytest.mark.parametrize(
    ("reactions", "events"),
    [
        ("-> A: 1e-12 * k", ""),
        ("-> A: k * step(t - 500)", ""),
        ("-> A: k * A^2 * step(t - 500) * step(600 - t)", ""),
        ("-> A: k * A * max(A - 3, 0)", "{ at = 500, set = { A = 4 } }"),
    ],
)
def test_what_leaves_its_plateau_for_good_has_no_steady_state(problem_from, reactions, events):
    task = learn_task(problem_from(model(reactions, events=events)))
    assert np.isnan(Simulator(task)(task.guesses)[0]).all()


def test_a_missing_reaction_is_learned_with_a_reading_at_rest(problem_from):
    t = np.array([0.1, 0.3, 0.6, 1, np.inf])
    a, b = (1 - np.exp(-2 * t)) / 2, (1 - np.exp(-t)) ** 2 / 2
    data = f"data = {{ t = {t.tolist()}, A = {a.tolist()}, B = {b.tolist()} }}"
    text = model("-> A: 1; A ->: k * A; B ->: B", "A = 0, B = 0", "", data)
    task = learn_task(problem_from(text + "\nmissing_reactions = true"))
    estimates = Crnn(reactions=1).fit(task, quiet_monitor()).estimates()
    values = {name: value for name, (value, _) in estimates.items()}
    assert values == pytest.approx({"k": 1, "k of A -> B": 1}, rel=1e-3)
