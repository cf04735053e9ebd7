"""Flames against Cantera's, and what they conserve."""

from unittest import mock

import numpy as np
import pytest
from samples import one_reaction

from problems.data.flows import FlowSets
from problems.flows import fronts
from problems.flows.diffusion import Diffusion
from problems.problem import load_problem

cantera = pytest.importorskip("cantera")
AIR = "O2:1, N2:3.76"
CONDITIONS = f'temperature = 300\npressure = 101325\nfuel = "H2"\noxidizer = "{AIR}"\nphi = 1\n'
AGAINST_AIR = f'against = {{ mole_fractions = "{AIR}", temperature = 1000 }}'


def flame(keys="", mechanism='"h2o2.yaml"', conditions=CONDITIONS):
    step = f"[step]\ndt = 1e-6\nflame = {{ {keys} }}\n"
    return f"[cantera]\nmechanism = {mechanism}\n{conditions}{step}"


def ends_of(sets, steps):
    """The profiles that a flame with the solver has before its first step, and after its last."""
    solver, random = sets.task().solver(1e-3, np.full(11, 1e-7)), np.random.default_rng(0)
    (first, _), *_, (_, last) = sets.reactor.run(solver, random, steps)
    return first.states, last


def test_fluxes_are_canteras_mixture_averaged_ones():
    gas, system = cantera.Solution("h2o2.yaml"), load_problem("h2-flame").model.system
    middle = np.array([1200, *np.linspace(1, 2, 10) / 15])
    slope = np.array([100, *np.linspace(-0.01, 0.01, 10)])
    pair, (pressure, mass, dt) = (
        np.array([middle - slope / 2, middle + slope / 2]),
        (2e5, 1e-4, 1e-9),
    )
    after = Diffusion.of(system)(pair[None], *np.array([[pressure], [mass], [dt], [0]]))[0]

    sides = cantera.SolutionArray(gas, 2)
    sides.TPY = pair[:, 0], pressure, pair[:, 1:]
    rise = np.diff(sides.X, axis=0)[0]
    gas.TPY = middle[0], pressure, middle[1:]
    width, shares = mass / gas.density, gas.molecular_weights / gas.mean_molecular_weight
    fluxes = -gas.density * shares * gas.mix_diff_coeffs * rise / width
    fluxes -= gas.Y * fluxes.sum()
    heat = -gas.thermal_conductivity * slope[0] / width
    np.testing.assert_allclose((after - pair)[1, 1:] * mass / dt, fluxes, rtol=0.01)
    gained = (system.energy(after) - system.energy(pair)) * mass / dt
    carried = fluxes @ (gas.partial_molar_enthalpies / gas.molecular_weights)
    np.testing.assert_allclose(gained, np.array([-1, 1]) * (heat + carried), rtol=0.01)


def test_a_front_is_found_between_cells():
    places = np.arange(80.0)
    true, ahead = ((1000 + 700 * np.tanh((places - x) / 6))[:, None] for x in (40, 38.63))
    lead = fronts.position(ahead) - fronts.position(true)
    assert lead == pytest.approx(-1.37, abs=5e-3)
    assert np.abs(fronts.resampled(ahead, places + lead) - true).max() < 0.5


def test_two_streams_burn_and_keep_their_elements_and_enthalpy(problem_from):
    fuel = 'temperature = 300\npressure = 101325\nmole_fractions = "H2"\n'
    sets = FlowSets(problem_from(flame(AGAINST_AIR, conditions=fuel)), is_smoke=True)
    first, last = ends_of(sets, 200)
    conserved = sets.reactor.conserved
    assert last[:, 0].max() > 2000 and last[-1, 0] == pytest.approx(1000, abs=1)
    np.testing.assert_allclose(conserved.laws @ last.sum(0), conserved.laws @ first.sum(0), 1e-5)
    energies = (conserved.gas.energy(states).mean() for states in (first, last))
    assert next(energies) == pytest.approx(next(energies), rel=1e-4)


def test_heat_is_lost_at_the_given_rate(problem_from):
    nitrogen = 'temperature = 300\npressure = 101325\nmole_fractions = "N2"\n'
    text = flame(f"heat_loss = 2000, {AGAINST_AIR}", conditions=nitrogen)
    _, last = ends_of(FlowSets(problem_from(text), is_smoke=True), 100)
    assert last[-1, 0] == pytest.approx(300 + 700 * np.exp(-2000 * 1e-4), abs=0.5)


def test_a_chemkin_mechanism_takes_its_transport_file(cli, problem_file, tmp_path):
    from cantera import yaml2ck

    files = {f"{part}_path": tmp_path / f"{part}.dat" for part in ("thermo", "transport")}
    yaml2ck.convert(cantera.Solution("h2o2.yaml"), mechanism_path=tmp_path / "h2.inp", **files)
    chemkin = '"h2.inp"\nthermo = "thermo.dat"'
    refusal = cli("inspect", problem_file(flame(mechanism=chemkin))).refusal()
    assert "h2.inp has no transport data" in refusal and 'transport = "tran.dat"' in refusal

    path = problem_file(flame(mechanism=f'{chemkin}\ntransport = "transport.dat"'))
    found, true = (Diffusion.of(load_problem(p).model.system) for p in (path, "h2-flame"))
    np.testing.assert_allclose(found.resistances, true.resistances, rtol=1e-6)

    lines = files["transport_path"].read_text().splitlines()
    files["transport_path"].write_text("\n".join(n for n in lines if not n.startswith("HO2")))
    assert "no transport data for HO2;" in cli("inspect", path).refusal()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one_reaction('equation = "A -> B", k = 1', rest="[step]\ndt = 1\nflame = {}"), "a gas"),
        (flame(conditions=f'{CONDITIONS}reactor = "constant-volume"\n'), "constant pressure"),
        (flame() + "stirred = { residence = 1, mixing = 1, pairing = 1 }", "it has one flow"),
        (flame(conditions=CONDITIONS.replace("phi = 1", "phi = 0.05")), "no steady flame"),
        (flame("heat_loss = 1e5"), "no steady flame"),
        (flame('against = { mole_fractions = "XE" }'), "flame: against: "),
    ],
)
def test_what_cannot_be_a_flame_is_refused(cli, problem_file, text, message):
    assert message in cli("inspect", problem_file(text)).refusal()


def test_a_flame_starts_without_the_nitric_oxide_of_equilibrium():
    flow = FlowSets(problem := load_problem("ch4-flame")).reactor
    with mock.patch.object(type(flow), "_round", lambda self, start, burners: start.profiles):
        cells, _ = next(flow.run(lambda cells: cells.states, np.random.default_rng(0), 1))
    burnt = dict(zip(problem.model.species, cells.states[-1], strict=True))
    assert burnt["NO"] == 0 and burnt["CO2"] > 0.05 and burnt["N2"] > 0.7
