import numpy as np
import pytest
from samples import DATA

from problems.data.flows import FlowSets
from problems.problem import load_problem
from problems.readers.toml import to_toml
from problems.solvers.integrate import integrate

PARCELS = DATA / "parcels.toml"
WAVE = "2 + sin(t)"


def decay(rate='k = "k"', parameters="k = 1", parcels="duration = 5", step="", top=""):
    return (
        f'{top}\nreactions = [{{ equation = "A -> B", {rate} }}]\n[species]\nA = 1\nB = 0\n'
        f"[parameters]\n{parameters}\n[step]\ndt = 0.01\nparcels = {{ {parcels} }}\n{step}\n"
    )


def course(flow, react, **extent):
    """The states before each step, the values, and the states after it."""
    steps = flow.run(react, np.random.default_rng(0), **extent)
    return map(np.array, zip(*((c.states, c.values, after) for c, after in steps), strict=True))


def inert(cells):
    return cells.states


@pytest.mark.parametrize(
    ("rate", "parameters", "held"),
    [
        ('k = "k"', f'wave = "{WAVE}"\nk = "wave / 2 + wave / 2"', "wave"),
        ('k = "k"', 'clock = "t / 2"\nk = "2 + sin(2 * clock)"', "k"),
        (f'k = "{WAVE}"', "", "k_1"),
        (f'rate = "({WAVE}) * A * [t-x]"', '"t-x" = 1\ntime = 7', "time_"),
    ],
)
def test_rates_that_follow_the_time_are_held_over_each_step(problem_from, rate, parameters, held):
    task = FlowSets(problem_from(decay(rate, parameters, "duration = 5, spread = 0"))).stored_task()
    assert task.varied == (held,)
    assert not task.system.depends_on_time
    *_, after = course(task.reactor, task.solver(1e-8, np.full(2, 1e-14)), particles=1)
    t = 0.01 * np.arange(1, 501)
    assert after[:, 0, 0] == pytest.approx(np.exp(np.cos(t) - 1 - 2 * t), rel=2e-5)


@pytest.mark.parametrize(("unit", "day"), [("d", 1), ("h", 24), ("", 86400)])
def test_parcels_start_at_all_times_of_a_day(problem_from, unit, day):
    text = decay('rate = "t * A"', "", f"duration = {3 * day}", top=f'time_unit = "{unit}"')
    flow = problem_from(text.replace("dt = 0.01", f"dt = {day / 1000}")).flow_setup().flow
    _, times, _ = course(flow, inert, steps=2, particles=24)
    hours = 24 * (times[..., 0] / day - 0.0005)
    assert sorted(hours[0].astype(int)) == list(range(24))
    assert hours[1] - hours[0] == pytest.approx(np.full(24, 0.024))


def test_the_course_goes_on_where_it_is_worked_out_anew(problem_from):
    flow = problem_from(decay('rate = "t * A"', "")).flow_setup().flow
    _, times, _ = course(flow, inert, particles=1000)
    assert np.allclose(np.diff(times, axis=0), 0.01)


def test_each_parcel_is_diluted_with_its_own_background(problem_from):
    parcels = "duration = 5, dilution = 2, background = { conditions = { B = 3 } }"
    flow = problem_from(decay(parcels=parcels, step="vary = { A = [1, 2] }")).flow_setup().flow
    *_, after = course(flow, inert)
    assert after[-1, :, 1] == pytest.approx(np.full(40, 3 * (1 - np.exp(-2.5))))
    assert after[-1, :, 0] == pytest.approx(after[0, :, 0])
    assert np.ptp(after[-1, :, 0]) > 0.9


def test_a_table_is_followed_as_far_as_it_goes(cli, problem_file, tmp_path):
    (tmp_path / "k.csv").write_text("t,k\n0,1\n0.6,7\n")

    def file(parcels):
        return problem_file(decay(parameters='k = { table = "k.csv" }', parcels=parcels))

    _, k, _ = course(load_problem(file("duration = 0.5")).flow_setup().flow, inert)
    assert np.allclose(np.diff(k, axis=0), 0.1)
    assert 0.9 < np.ptp(k[0]) < 1
    refusal = cli("inspect", file("duration = 0.5, spread = 0.2")).refusal()
    assert "until t = 0.7, and the table of an input ends at 0.6" in refusal


def test_a_stored_problem_has_its_tables_in_the_same_columns(problem_from):
    parameters = "k = { times = [0, 9], values = [1, 2] }\nfactor = 1"
    text = decay('k = "k * factor"', parameters, step="vary = { factor = [1, 2] }")
    problem = problem_from(text)
    stored = problem_from(to_toml(problem.definition))
    assert stored.flow_setup().varied == problem.flow_setup().varied
    assert stored.definition.hash_on("step") == problem.definition.hash_on("step")


def test_a_kpp_model_hands_over_its_sun(problem_from):
    step = "[step]\ndt = 900\nparcels = { duration = 86400 }"
    setup = problem_from(f"mechanism = '{DATA / 'kpp' / 'smog.def'}'\n{step}").flow_setup()
    _, sun, _ = course(setup.flow, inert)
    assert setup.varied == ("SUN",)
    assert sun.max(axis=0) == pytest.approx(np.ones((40, 1)), abs=1e-3)
    assert (sun == 0).mean() == pytest.approx(9 / 24, abs=0.01)


def test_off_design_there_are_more_emissions_colder_air_and_polluted_air():
    sets = FlowSets(load_problem(PARCELS))
    before, values, _ = course(sets.off_design_flow.reactor, inert)
    emission, temperature, _ = values.transpose(2, 0, 1)
    assert sets.setup.varied == ("emission", "mean_temperature", "light")
    assert (emission.min(), emission.max()) == pytest.approx((10**-5.25, 10**-3.75))
    assert temperature.min() == pytest.approx(280 * (280 / 300) ** 0.25)
    assert sorted(before[-1, :, 2]) == pytest.approx([40] * 8 + [80] * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (decay(parcels="duration = 0.05"), "duration is 5 steps of dt; make it 10 to 100,000"),
        (decay(step="steps = 50"), "set that, and remove steps"),
        (decay(parameters=f'k = "{WAVE}"', step="vary = { k = [1, 2] }"), "vary: "),
        (decay(step="stirred = { residence = 1, mixing = 1, pairing = 1 }"), "it has one flow"),
    ],
)
def test_parcels_that_make_no_sense_are_refused(cli, problem_file, text, message):
    assert message in cli("inspect", problem_file(text)).refusal()


def test_carbon_bond_5_repeats_the_example_of_musicbox():
    """Its last state in mol/m3, by acom-music-box 3.4.0 at a tolerance of 1e-8."""
    known = {"O3": 1.953044e-6, "NO": 2.529094e-7, "NO2": 1.236995e-6, "OH": 2.437978e-12}
    known |= {"HO2": 7.535283e-11, "FORM": 3.763904e-7, "PAN": 4.102055e-8, "PAR": 4.726833e-6}
    example = {"light": 1, "T": 298.15, "nox": 1, "voc": 1}
    model = load_problem("cb5-parcels", example).declared
    (last,) = integrate(model, np.array([10800.0]), "LSODA", 1e-7, 1e-3) / 6.02214076e17
    found = {name: last[model.species.index(name)] for name in known}
    assert found == pytest.approx(known, rel=1e-4, abs=0)
