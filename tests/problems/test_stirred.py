"""The stirred reactor and the solver of cells, against closed forms and Cantera."""

from dataclasses import replace

import numpy as np
import pytest
from samples import STIRRED, holds, one_reaction

from problems.data.flows import STREAMS, FlowSets
from problems.flows.cells import Cells
from problems.flows.flow import BlowUpError
from problems.flows.solver import CellSolver
from problems.problem import load_problem
from problems.solvers.settings import CVODE, SolverSettings

REACTOR = "stirred = { particles = 400, residence = 1, mixing = 0.2, pairing = 0.1 }"
GAS = """
[cantera]
mechanism = "h2o2.yaml"
temperature = 300
pressure = 101325
mole_fractions = "H2:2, O2:1, N2:3.76"
[step]
dt = [1e-5, 1e-4]
vary = { pressure = [1e5, 5e5] }
[step.stirred]
particles = 20
residence = 1e-3
mixing = 2e-4
pairing = 2e-4
inflows = [{ share = 1, mole_fractions = "H2" }, { share = 9, mole_fractions = "O2:1, N2:3.76", temperature = 900 }]
"""  # noqa: E501


def decay(step, k=2.0, top=""):
    return one_reaction(f'equation = "A -> B", k = {k}', top=top, rest=f"[step]\n{step}")


def inert(cells):
    return cells.states


def run(reactor, react, seed=0, **options):
    cells, after = zip(*reactor.run(react, np.random.default_rng(seed), **options), strict=True)
    return np.array([own.states for own in cells]), np.array(after)


def test_a_first_order_reaction_has_the_mean_of_an_ideal_stirred_tank(problem_from):
    reactor = FlowSets(problem_from(decay(f"dt = 0.01\n{REACTOR}"))).reactor

    def react(cells):
        left = cells.states[:, 0] * np.exp(-2 * cells.dt)
        return np.column_stack([left, 1 - left])

    _, after = run(reactor, react, steps=2000)
    assert after[0, :, 0].mean() < 0.05, "it starts fully reacted"
    assert after[300:, :, 0].mean() == pytest.approx(1 / (1 + 2), rel=0.03)


def test_partners_approach_each_other_as_in_popes_model(problem_from):
    still = "stirred = { particles = 4, residence = 1e99, mixing = 0.2, pairing = 1e99 }"
    reactor = FlowSets(problem_from(decay(f"dt = 0.05\n{still}"))).reactor
    apart = np.array([[1.0, 0], [0, 1], [0.5, 0.5], [0.3, 0.7]])
    before, _ = run(reactor, lambda cells: apart, steps=2)
    half_gaps = np.array([0.5, -0.5, 0.1, -0.1]) * np.exp(-2 * 0.05 / 0.2)
    np.testing.assert_allclose(before[1, :, 0], np.array([0.5, 0.5, 0.4, 0.4]) + half_gaps)


def test_inflows_come_by_their_shares_and_pairing_mixes_them():
    reactor = FlowSets(load_problem(STIRRED)).reactor
    _, after = run(reactor, inert, steps=600, particles=400)
    np.testing.assert_allclose(after[200:].mean(axis=(0, 1))[:2], [1 / 3, 0.5 * 2 / 3], rtol=0.05)
    lonely = replace(reactor, table=reactor.table.model_copy(update={"pairing": 1e99}))
    assert after[-1, :, 0].std() < 0.8 * run(lonely, inert, particles=400)[1][-1, :, 0].std()


def test_pairs_change_partners_however_short_the_step():
    reactor = FlowSets(load_problem(STIRRED, {"step.mixing": 1e-3})).reactor

    def spread(dt):
        flow = run(replace(reactor, dt=(dt, dt)), inert, steps=round(6 / dt), reactors=3)[1]
        return flow[len(flow) // 3 :, :, 0].std()

    assert spread(0.0015) == pytest.approx(spread(0.015), rel=0.15)


def test_the_events_depend_on_the_generator_alone():
    sets = FlowSets(load_problem(STIRRED), is_smoke=True)
    task, reactor = sets.task(), sets.reactor
    solver, laws = task.solver(1e-3, np.full(4, 1e-6)), task.conserved.laws.T
    reacting = run(reactor, solver, steps=30)[1]
    np.testing.assert_allclose(reacting @ laws, run(reactor, inert, steps=30)[1] @ laws, atol=1e-12)
    assert np.abs((reacting - run(reactor, solver, 1, steps=30)[1]) @ laws).max() > 0.1


def test_a_task_holds_nothing_of_the_test_flow():
    sets = FlowSets(load_problem(STIRRED), is_smoke=True)
    task = sets.task()
    assert holds(task, task.train.after[-1, -1])
    assert not holds(task, sets.true_flow().after[-1, -1])
    assert len(set(STREAMS.values())) == len(STREAMS) and min(STREAMS.values()) > 2**120


def test_a_flow_ends_at_a_state_that_is_not_finite():
    reactor = FlowSets(load_problem(STIRRED)).reactor
    with pytest.raises(BlowUpError, match="step 1"):
        run(reactor, lambda cells: cells.states * np.nan)


@pytest.mark.parametrize("scheme", ["rodas", "ros3", CVODE])
def test_each_cell_has_its_own_step_and_parameters(problem_from, scheme):
    model = problem_from(
        one_reaction('equation = "A -> B", k = "k"', rest="[parameters]\nk = 1.0")
    ).model
    random = np.random.default_rng(0)
    cells = Cells(random.random((40, 2)), random.uniform(0.1, 1, 40), random.uniform(1, 5, (40, 1)))
    cells.states[7] = np.nan
    after = CellSolver(model, ("k",), SolverSettings(1e-9, np.full(2, 1e-12), scheme))(cells)
    exact = cells.states[:, 0] * np.exp(-cells.values[:, 0] * cells.dt)
    np.testing.assert_allclose(after[:, 0], exact, rtol=1e-6)


def test_a_gas_mixes_and_reacts_as_in_cantera(problem_from):
    cantera = pytest.importorskip("cantera")
    sets, gas = FlowSets(problem_from(GAS), is_smoke=True), cantera.Solution("h2o2.yaml")
    assert sets.setup.varied == ("pressure",)
    true = sets.true_flow()
    assert len(np.unique(true.cells.values)) == 4 and len(np.unique(true.cells.dt)) > 20

    def enthalpy_and_hydrogen(temperature, **composition):
        ((kind, amounts),) = composition.items()
        setattr(gas, f"TP{kind}", (temperature, 1e5, amounts))
        return gas.enthalpy_mass, gas.elemental_mass_fraction("H")

    # Adiabatic mixing and burning keep every particle on the line between the two inflows.
    fuel = enthalpy_and_hydrogen(300, X="H2:1")[0]
    air = enthalpy_and_hydrogen(900, X="O2:1, N2:3.76")[0]
    for state in true.after[::10]:
        enthalpy, share = enthalpy_and_hydrogen(state[0], Y=state[1:])
        assert enthalpy == pytest.approx(share * fuel + (1 - share) * air, abs=50)

    changes = np.abs(true.after - true.cells.states)[:, 0]
    assert changes.max() > 100
    for row in changes.argsort()[-3:]:
        state = true.cells.states[row]
        gas.TPY = state[0], true.cells.values[row, 0], state[1:]
        reactor = cantera.IdealGasConstPressureReactor(gas, clone=False)
        cantera.ReactorNet([reactor]).advance(true.cells.dt[row])
        assert true.after[row, 0] == pytest.approx(reactor.T, abs=0.05)


def test_a_longer_flow_has_the_same_beginning_and_training():
    short, long = (FlowSets(load_problem(STIRRED, {"step.steps": n})) for n in (20, 30))
    assert short.key == long.key
    np.testing.assert_array_equal(short.true_flow().after, long.true_flow().after[: 20 * 20])
    assert len(long.true_flow().after) == 30 * 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (decay("dt = 0.1"), "give your own cells"),
        (decay(f"dt = 0.1\nsteps = 100_000\n{REACTOR}"), "steps times particles"),
        (decay(f"dt = [1, 0.1]\n{REACTOR}"), "lower value first"),
        (decay(f"dt = [1, 2, 3]\n{REACTOR}"), "one value, or a range"),
        (decay(f"dt = 0.1\n{REACTOR.replace('400', '7')}"), "even number"),
        (decay(f"dt = 0.1\n{REACTOR}", k='"1 + sin(t)"'), "no rate may depend on time"),
        (
            decay(f"dt = 0.1\n{REACTOR}", top="events = [{ at = [1], set = { A = 1 } }]"),
            "no events",
        ),
        (decay(f"dt = 0.1\nvary = {{ AA = [1, 2] }}\n{REACTOR}"), "Did you mean 'A'"),
        (
            decay(f"dt = 0.1\n{REACTOR[:-1]}, inflows = [{{ temperature = 300 }}] }}"),
            "inflow 1: temperature and mole_fractions are a gas's",
        ),
        (
            STIRRED.read_text().replace("{ B = 0 }", "{ k1 = 1 }"),
            "inflow 1: k1 holds for the whole reactor",
        ),
    ],
)
def test_what_makes_no_sense_in_a_flow_is_refused(cli, problem_file, text, message):
    assert message in cli("inspect", problem_file(text)).refusal()
