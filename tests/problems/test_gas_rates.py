"""Our rate laws and thermodynamics against Cantera's, in NumPy, torch and CasADi."""

from string import Template

import casadi
import numpy as np
import pytest
import torch

from problems.flows.conserved import Conserved
from problems.kinetics.symbolic import Linearised
from problems.problem import load_problem
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import SolverSettings

cantera = pytest.importorskip("cantera")

REACTORS = ["constant-pressure", "constant-volume"]
LIMITS = """low-P-rate-constant: {A: 2.3e17, b: -0.9, Ea: -1700},
   high-P-rate-constant: {A: 7.4e13, b: -0.37, Ea: 0}"""
TABLE = """type: pressure-dependent-Arrhenius, rate-constants: [
   {P: 0.1 atm, A: 1e11, b: 0.5, Ea: 1000}, {P: 1 atm, A: 4e12, b: 0.2, Ea: 1500},
   {P: 1 atm, A: -1e11, b: 0.1, Ea: 2500}, {P: 10 atm, A: 3e15, b: -0.4, Ea: 2000}]"""
RANGES = "type: Chebyshev, temperature-range: [500, 2500], pressure-range: [0.1 atm, 10 atm]"
DATA = "data: [[11, 0.5, -0.1], [0.3, 0.2, 0.01], [-0.1, 0.02, 0.003], [0.01, -0.004, 0.001]]"
EVERY_LAW = Template("""
units: {length: cm, quantity: mol, activation-energy: cal/mol}
phases:
- name: gas
  thermo: ideal-gas
  species:
  - h2o2.yaml/species: [H2, H, O, OH, H2O, HO2, H2O2]
  - airNASA9.yaml/species: [O2, N2]
  - species: [AR]
  kinetics: gas
species:
- name: AR
  composition: {Ar: 1}
  thermo: {model: constant-cp, T0: 300, h0: 10 J/mol, s0: 155 J/mol/K, cp0: 20.8 J/mol/K}
reactions:
- {equation: H + O2 <=> O + OH, type: pressure-dependent-Arrhenius, rate-constants: [
    {P: 10 atm, A: 3e16, b: -0.7, Ea: 17000}, {P: 0.5 atm, A: 2e16, b: -0.7, Ea: 17500}]}
- {equation: H2 + O <=> H + OH, $TABLE}
- {equation: H2 + O2 <=> H + HO2, type: pressure-dependent-Arrhenius,
   rate-constants: [{P: 1 atm, A: 7e5, b: 2.4, Ea: 53500}]}
- {equation: H + H2O2 + N2 <=> H2O + OH + N2, $TABLE}
- {equation: 2 O + AR <=> O2 + AR, rate-constant: {A: 1.9e13, b: 0, Ea: -1788}}
- {equation: H2 + OH <=> H + H2O, rate-constant: {A: 2e8, b: 1.5, Ea: 3430}, duplicate: true}
- {equation: H2 + OH <=> H + H2O, rate-constant: {A: -1e7, b: 1.5, Ea: 3430}, duplicate: true,
   negative-A: true}
- {equation: H + HO2 <=> 2 OH, $RANGES, $DATA}
- {equation: HO2 + O <=> O2 + OH, $RANGES, data: [[13.1], [0.2]]}
- {equation: 2 H (+M) <=> H2 (+M), type: falloff, $LIMITS, efficiencies: {h2o: 6}}
- {equation: 2 OH (+M) <=> H2O2 (+M), type: falloff, $LIMITS, SRI: {A: 0.5, B: 200, C: 900}}
- {equation: H + HO2 (+N2) <=> H2O2 (+N2), type: falloff, $LIMITS,
   SRI: {A: 1.1, B: 700, C: 0, D: 1.2, E: -0.1}}
- {equation: O + OH (+M) <=> HO2 (+M), type: falloff, $LIMITS, Tsang: {A: 0.9, B: -1e-4}}
- equation: HO2 + OH (+M) <=> H2O + O2 (+M)
  type: chemically-activated
  low-P-rate-constant: {A: 3e13, b: 0, Ea: -500}
  high-P-rate-constant: {A: 1e7, b: 0.3, Ea: 0}
  Troe: {A: 0.7, T3: 94, T1: 1756, T2: 5182}
- equation: H + OH (+M) <=> H2O (+M)
  type: linear-Burke
  colliders:
  - {name: M, $TABLE}
  - {name: H2, efficiency: {A: 2, b: 0.1, Ea: 100}}
  - {name: AR, efficiency: {A: 0.02, b: 0.47, Ea: -113}, $RANGES, $DATA}
  - {name: H2O, efficiency: {A: 10, b: 0, Ea: 0}, type: falloff, $LIMITS,
     Troe: {A: 0.5, T3: 1e-30, T1: 1e30}}
- equation: H + O2 (+M) <=> HO2 (+M)
  type: linear-Burke
  colliders:
  - {name: M, type: falloff, $LIMITS, Troe: {A: 0.7, T3: 94, T1: 1756, T2: 5182}}
  - {name: N2, efficiency: {A: 0.7, b: 0, Ea: 0}, $TABLE}
""").substitute(LIMITS=LIMITS, TABLE=TABLE, RANGES=RANGES, DATA=DATA)


@pytest.fixture(scope="module", params=REACTORS)
def pair(request, tmp_path_factory):
    """Our model, and Cantera's reading of the same file."""
    folder = tmp_path_factory.mktemp("laws")
    (folder / "laws.yaml").write_text(EVERY_LAW)
    (folder / "laws.toml").write_text(
        f't_end = 1e-3\n[cantera]\nmechanism = "laws.yaml"\nreactor = "{request.param}"\n'
        'temperature = 1500\npressure = 9e4\nmole_fractions = "H2:2, O2:1, N2:2, AR:2"\n'
    )
    return load_problem(folder / "laws.toml").model, cantera.Solution(folder / "laws.yaml")


def samples(system, gas, count):
    """States and parameters: inside, on and outside the tables of pressure and temperature."""
    random = np.random.default_rng(0)
    fractions = 10 ** random.uniform(-6, 0, (count, gas.n_species))
    np.fill_diagonal(fractions[3:], 0)  # each species is absent once
    fractions /= fractions.sum(axis=1, keepdims=True)
    temperatures = np.append([700, 1500, 2800], random.choice([300, 1000, 1800, 6000, 7000], count))
    atmospheres = np.append([0.03, 0.7, 30], random.choice([0.01, 0.1, 0.3, 1, 10, 100], count))
    states = np.column_stack([temperatures[:count], fractions])
    parameters = np.tile(system.parameter_values, (count, 1))
    for y, pressure, own in zip(states, atmospheres * cantera.one_atm, parameters, strict=False):
        gas.TPY = y[0], pressure, y[1:]
        own[system.held_index] = gas.density if system.held == "density" else pressure
    return states, parameters


def canteras_rates(system, gas, y, parameters):
    """And the gross rates, on whose scale they are rounded."""
    gas.set_unnormalized_mass_fractions(y[1:])
    if system.held == "density":
        gas.TD = y[0], parameters[system.held_index]
        heat = gas.partial_molar_int_energies / gas.cv_mass
    else:
        gas.TP = y[0], parameters[system.held_index]
        heat = gas.partial_molar_enthalpies / gas.cp_mass
    effects = np.vstack([-heat, np.diag(gas.molecular_weights)]) / gas.density
    gross = np.abs(gas.creation_rates) + np.abs(gas.destruction_rates)
    return effects @ gas.net_production_rates, np.abs(effects) @ gross


def test_rates_are_canteras_in_each_library(pair):
    system, gas = pair[0].system, pair[1]
    states, parameters = samples(system, gas, 80)
    rows = zip(states, parameters, strict=True)
    theirs, gross = np.swapaxes([canteras_rates(system, gas, *row) for row in rows], 0, 1)
    for ours in (
        system.rhs(0, states, parameters),
        system.rhs(0, torch.tensor(states), torch.tensor(parameters)).numpy(),
        np.array([system.rhs(0, *row) for row in zip(states, parameters, strict=True)]),
        Linearised(system).numpy_rates()(states, parameters),
    ):
        assert (np.abs(ours - theirs) <= 1e-9 * gross).all()


def test_jacobians_are_the_slopes_of_canteras_rates(pair):
    system, gas = pair[0].system, pair[1]
    states, parameters = samples(system, gas, 3)
    by_torch = system.jacobian(0, torch.tensor(states), torch.tensor(parameters)).numpy()
    for y, own, other in zip(states, parameters, by_torch, strict=True):
        changes = [
            canteras_rates(system, gas, y + step, own)[0]
            - canteras_rates(system, gas, y - step, own)[0]
            for step in np.diag(1e-5 * y)
        ]
        gross = canteras_rates(system, gas, y, own)[1][:, None]
        for ours in (system.jacobian(0, y, own), other):
            assert (np.abs(ours * y - np.transpose(changes) / 2e-5) <= 1e-6 * gross).all()


def test_the_jacobian_of_a_mechanism_with_hubs_is_the_derivative(problem_from):
    system = problem_from(
        't_end = 1\n[cantera]\nmechanism = "nDodecane_Reitz.yaml"\nphase = "nDodecane_IG"\n'
        'temperature = 1000\npressure = 1e6\nmole_fractions = "O2"\n'
    ).model.system
    y = np.append(1100, np.random.default_rng(0).dirichlet(np.ones(100)))
    theirs = system.jacobian(0, torch.tensor(y)).numpy() * y
    errors = np.abs(system.jacobian(0, y) * y - theirs)
    assert (errors <= 1e-10 * np.abs(theirs).max(axis=1, keepdims=True)).all()


def test_the_generated_solver_follows_canteras_reactor(pair):
    (model, gas), times = pair, np.geomspace(1e-7, 1e-3, 30)
    gas.TPX = 1500, 9e4, "H2:2, O2:1, N2:2, AR:2"
    is_rigid = model.system.held == "density"
    kind = cantera.IdealGasReactor if is_rigid else cantera.IdealGasConstPressureReactor
    network = cantera.ReactorNet([kind(gas, clone=False)])
    theirs = np.array([network.advance(t) and [gas.T, *gas.Y] for t in times])
    assert gas.T > 2000
    assert (gas.P > 1e5) == is_rigid

    solver = TrajectorySolver(
        model, times, SolverSettings(1e-8, np.full(len(model.initial), 1e-15))
    )
    ours, failed = solver.first_try(model.initial[None], model.system.parameter_values[None])
    assert not failed
    assert (np.abs(ours[0] - theirs) <= 1e-4 * theirs.max(axis=0)).all()


def test_energy_and_temperature_are_canteras_in_each_library(pair):
    system, gas = pair[0].system, pair[1]
    states = samples(system, gas, 3)[0]
    many = cantera.SolutionArray(gas, 3)
    many.TPY = states[:, 0], 1e5, states[:, 1:]
    energies = many.int_energy_mass if system.held == "density" else many.enthalpy_mass
    guesses = np.column_stack([[2500, 300, 800], states[:, 1:]])
    for convert in (np.array, torch.tensor):
        np.testing.assert_allclose(system.energy(convert(states)), energies, rtol=1e-12)
        found = system.temperature(convert(energies), convert(guesses))
        np.testing.assert_allclose(found, states[:, 0], rtol=1e-10)
    y, energy = casadi.SX.sym("y", len(states[0])), casadi.SX.sym("energy")
    both = casadi.Function("both", [y, energy], [system.energy(y), system.temperature(energy, y)])
    assert float(both(states[0], 0)[0]) == pytest.approx(energies[0], rel=1e-12)
    assert float(both(guesses[0], energies[0])[1]) == pytest.approx(states[0, 0], rel=1e-10)


def test_equilibrium_keeps_the_elements_and_the_energy(pair):
    (model, gas), system = pair, pair[0].system
    burnt = Conserved(system).equilibrium(model.initial, system.parameter_values)
    gas.Y = model.initial[1:]
    shares = [gas.elemental_mass_fraction(name) for name in system.element_names]
    np.testing.assert_allclose(system.elements @ burnt[1:], shares, rtol=1e-7)
    assert system.energy(burnt) == pytest.approx(system.energy(model.initial), rel=1e-7)
    net, gross = canteras_rates(system, gas, burnt, system.parameter_values)
    assert (np.abs(net) <= 1e-6 * gross).all()
