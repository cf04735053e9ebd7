"""`stiffbench.solver`, against closed forms, the reference and Cantera."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cantera
import numpy as np
import pandas as pd
import pytest
from samples import DATA, ROOT

import stiffbench
from stiffbench import InputError, UnsolvedError

AIR = "O2:1, N2:3.76"


@pytest.fixture(scope="module")
def decay():
    return stiffbench.solver(DATA / "decay.toml", 1e-8)


@pytest.fixture(scope="module")
def hydrogen():
    return stiffbench.solver("h2-stirred")


def fresh_gas(temperatures, pressures, dt):
    """The states, and Cantera's `dt` later."""
    gas, before, after = cantera.Solution("h2o2.yaml"), [], []
    for temperature, pressure in np.broadcast(temperatures, pressures):
        gas.TP = temperature, pressure
        gas.set_equivalence_ratio(1, "H2", AIR)
        before.append([gas.T, *gas.Y])
        network = cantera.ReactorNet([cantera.IdealGasConstPressureReactor(gas, clone=False)])
        network.atol = 1e-20
        network.advance(dt)
        after.append([gas.T, *gas.Y])
    return np.array(before), np.array(after)


def test_each_cell_has_its_own_step_and_parameter(decay):
    random = np.random.default_rng(0)
    states, dt, k1 = random.random((50, 3)), random.random(50), 1 + random.random(50)
    dt[0] = 0
    found = decay.step(states, dt, k1=k1)
    assert (decay.species, decay.parameters) == (["A", "B", "C"], ["k1"])
    assert found[:, 0] == pytest.approx(states[:, 0] * np.exp(-k1 * dt), rel=1e-7)
    assert found.sum(axis=1) == pytest.approx(states.sum(axis=1), rel=1e-12)


def test_arrays_of_any_layout_give_the_same_and_stay_as_they_are(decay):
    states = np.array([[1, 0.5, -(2**-20)], [2, 0, 4]])
    wanted, frame = decay.step(states, 0.5), pd.DataFrame(states, columns=decay.species)
    assert states[0, 2] < 0
    states.flags.writeable = False
    for given in (
        states,
        states.tolist(),
        np.float32(states),
        states.copy("F"),
        frame.iloc[:, ::-1],
    ):
        assert np.array_equal(decay.step(given, [0.5, 0.5]), wanted)
    assert np.array_equal(decay.step([2, 0, 4], 0.5), wanted[1])
    assert decay.step([], 1).shape == decay.step(states[:0], [], k1=[]).shape == (0, 3)
    assert decay.trajectories([1, 2], k1=[]).shape == (0, 2, 3)
    assert np.array_equal(pickle.loads(pickle.dumps(decay)).step(states, 0.5), wanted)


@pytest.mark.parametrize(("rtol", "kelvin"), [(1e-6, 0.05), (1e-3, 10), (1e-2, 40), (0.5, 40)])
def test_no_ignition_is_skipped(rtol, kelvin):
    pressures = np.tile([1e5, 3e5], 20)
    before, after = fresh_gas(np.linspace(1150, 2300, 40), pressures, 1e-3)
    found = stiffbench.solver("h2-stirred", rtol).step(before, 1e-3, pressure=pressures)
    assert (after[:, 0] > before[:, 0] + 400).all()
    assert found[:, 0] == pytest.approx(after[:, 0], abs=kelvin)


def test_a_cell_that_a_loose_tolerance_fails_on_still_ignites(hydrogen):
    """In some of these a trace ends a step below zero, and the chain reaction then runs away."""
    random, states = np.random.default_rng(0), np.tile(hydrogen.initial, (2000, 1))
    states[:, 0], pressure = random.uniform(980, 1150, 2000), random.uniform(5e4, 1e5, 2000)
    found = stiffbench.solver("h2-stirred", 3e-2).step(states, 1e-2, pressure=pressure)
    assert found[:, 0].min() > 2500
    assert found.min() > -1e-6


def test_an_undershoot_is_not_amplified(hydrogen):
    before, after = fresh_gas([900, 1100], 101325, 1e-3)
    before[:, hydrogen.species.index("H")] = -1e-6
    assert hydrogen.step(before, 1e-3) == pytest.approx(after, rel=1e-3, abs=1e-9)


def test_threads_change_nothing(hydrogen):
    states = np.tile(hydrogen.initial, (200, 1))
    states[:, 0], phi = np.linspace(900, 2000, 200), np.linspace(0.5, 2, 50)
    shared, wanted = stiffbench.solver("h2-stirred", threads=3), hydrogen.step(states, 1e-4)
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(shared.step, [states] * 3, [1e-4] * 3):
            assert np.array_equal(found, wanted)
    one, three = (s.trajectories([1e-4], phi=phi, temperature=1300) for s in (hydrogen, shared))
    assert np.array_equal(one, three)


def test_trajectories_follow_the_reference_at_times_in_any_order():
    times = [1e5, 0, 1e-3, 40, 40, 1e7]
    found = stiffbench.solver("rober").trajectories(times, A=[1, 0.01], k1=0.1)
    for states, amount in zip(found, [1, 0.01], strict=True):
        wanted = stiffbench.reference("rober", times, {"A": amount, "k1": 0.1}).iloc[:, 1:]
        assert states == pytest.approx(wanted.to_numpy(), rel=1e-4, abs=1e-14)


def test_a_mixture_follows_its_conditions(hydrogen):
    before, after = fresh_gas([1200, 1400], 2e5, 1e-4)
    found = hydrogen.trajectories([0, 1e-4], temperature=[1200, 1400], pressure=2e5)
    assert found == pytest.approx(np.stack([before, after], axis=1), rel=1e-3, abs=1e-9)


def test_other_conditions_may_take_a_species_below_zero(problem_file):
    text = 't_end = 1\nreactions = [{ equation = "A ->", rate = "r + A" }]\n[species]\nA = 1'
    path = problem_file(text + "\n[parameters]\nr = 0.1")
    found = stiffbench.solver(path).trajectories([1], r=[0.1, 5])[:, 0, 0]
    assert found == pytest.approx([(1 + r) / np.e - r for r in (0.1, 5)], rel=1e-4)


def test_rates_that_depend_on_time_need_the_start_and_see_a_short_pulse():
    solver, empty = stiffbench.solver(DATA / "awkward" / "daily-push.toml"), np.zeros((4, 1))
    found = solver.step(empty, [6, 8, 48, 0], t=[0, 0, 5000, 7])
    assert found[:, 0] == pytest.approx([0, 10, 20, 0])
    assert solver.step(empty[:2], 2, on=[1, -1])[:, 0] == pytest.approx([2000, 0])
    with pytest.raises(InputError, match="start time as t"):
        solver.step(empty, 1)


def test_steps_follow_a_table_to_its_end_and_no_further(problem_file):
    text = 't_end = 4\nreactions = [{ equation = "-> B", rate = "J" }]\n[species]\nB = 0\n'
    path = problem_file(text + '[parameters]\nJ = { table = "j.csv" }')
    path.with_name("j.csv").write_text("t,J\n0,0\n2,2\n4,0")
    solver = stiffbench.solver(path)
    assert solver.step(np.zeros((3, 1)), 1, t=[0, 1.5, 3])[:, 0] == pytest.approx([0.5, 1.75, 0.5])
    with pytest.raises(InputError, match="says nothing of t = 5"):
        solver.step([0], 1, t=4)


def test_what_blows_up_is_named_and_the_rest_is_kept(problem_file):
    text = 't_end = 2\nreactions = [{ equation = "2 A -> 3 A", k = 1 }]\n[species]\nA = 1'
    solver = stiffbench.solver(problem_file(text))
    for call in (
        lambda: solver.step([[0.25], [1]], 2),
        lambda: solver.trajectories([2], A=[0.25, 1]),
    ):
        with pytest.raises(UnsolvedError, match=r"1 of 2 .* row 1") as caught:
            call()
        assert list(caught.value.rows) == [1]
        assert caught.value.states.ravel() == pytest.approx([0.5, np.nan], 1e-4, nan_ok=True)


def changed(solver, column, value):
    return np.where(np.arange(len(solver.species)) == column, value, [solver.initial])


MISTAKES = {
    r"shape \(2, 3\)": lambda s: s.step(np.ones((2, 3)), 1e-6),
    "no array of numbers": lambda s: s.step([[1, 2], [3]], 1e-6),
    "real numbers": lambda s: s.step(s.initial + 0j, 1e-6),
    r"states\[0, 2\] is nan": lambda s: s.step(changed(s, 2, np.nan), 1e-6),
    "H is -0.1": lambda s: s.step(changed(s, 2, -0.1), 1e-6),
    "add up to 1": lambda s: s.step(changed(s, 2, 0.1), 1e-6),
    "in kelvin": lambda s: s.step(changed(s, 0, 25), 1e-6),
    "dt is negative": lambda s: s.step(s.initial, -1e-6),
    "dt has the shape": lambda s: s.step([s.initial] * 2, [1e-6]),
    "Did you mean 'pressure'": lambda s: s.step(s.initial, 1e-6, presure=1e5),
    "parameter of the rates 'phi'": lambda s: s.step(s.initial, 1e-6, phi=2),
    "pressure is 0": lambda s: s.step(s.initial, 1e-6, pressure=0),
    "before the start": lambda s: s.trajectories([-1]),
    "at least one": lambda s: s.trajectories([]),
    "phi has the shape": lambda s: s.trajectories([1], phi=[1, 2], pressure=[1e5] * 3),
    "row 1: phi is negative": lambda s: s.trajectories([1], phi=[1, -1]),
    "species or parameter 'H2'": lambda s: s.trajectories([1], H2=0.5),
    "rtol must": lambda _: stiffbench.solver("rober", 0),
    "whole number": lambda _: stiffbench.solver("rober", threads=1.5),
    "Did you mean 'k1'": lambda _: stiffbench.solver("rober", params={"K1": 1}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(hydrogen, message):
    with pytest.raises(InputError, match=message):
        MISTAKES[message](hydrogen)


def test_a_guess_is_not_taken_for_a_value(problem_file):
    path = problem_file(
        't_end = 2\nreactions = [{ equation = "A ->", k = "k" }]\n[species]\nA = 1\n'
        '[learn]\ndata = "a.csv"\nunknown = { k = 1 }'
    )
    path.with_name("a.csv").write_text("t,A\n0,1\n0.5,0.4\n1,0.1\n1.5,0.05\n2,0.02")
    with pytest.raises(InputError, match="k is unknown"):
        stiffbench.solver(path)
    assert stiffbench.solver(path, params={"k": 2}).step([1], 1) == pytest.approx(
        [np.exp(-2)], 1e-5
    )


def test_the_example_in_the_docs_needs_no_torch():
    example = (ROOT / "docs" / "python.md").read_text().split("```python")[2].split("```")[0]
    checks = "assert states[:, 0].min() > 2000 and curves.shape == (2, 3, 11)"
    code = f"{example}\nstiffbench.solver('rober')\n{checks}\nassert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", f"import sys{code}"], cwd=ROOT).returncode == 0
