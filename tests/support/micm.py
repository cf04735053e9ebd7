"""Carbon Bond 5 of the catalog in NCAR's MICM, with MICM's own Arrhenius and Troe laws."""

import re
import time
from collections import Counter

import musica.mechanism_configuration as config
import numpy as np
from musica.micm import MICM, SolverType
from musica.micm.solver_parameters import BackwardEulerSolverParameters, RosenbrockSolverParameters

from problems.formulas.equations import parse_equation

#: Those that take several cells in each instruction.
VECTORISED = ("rosenbrock", "rosenbrock_dae4", "rosenbrock_dae6", "backward_euler")
BOLTZMANN, PRESSURE = 1.380649e-17, 101325.0


def factors_of(text, parameters):
    """A, B and C of Arrhenius' law, and the names beside them. O2 and H2O are shares of M."""
    law, names = {"A": 1.0, "B": 0.0, "C": 0.0}, []
    factors = str(text).replace("H2O^2", "H2O * H2O")
    for factor in re.sub(r"\b(O2|H2O)\b", lambda name: parameters[name[0]], factors).split(" * "):
        if power := re.fullmatch(r"\(T / 300\)\^(.+)", factor):
            law["B"] = float(power[1])
        elif exponent := re.fullmatch(r"exp\((.+) / T\)", factor):
            law["C"] = float(exponent[1])
        elif factor[0].isdigit():
            law["A"] *= float(factor)
        else:
            names.append(factor)
    return law, names


def mechanism_of(definition, varied):
    """A reaction with one of `varied` is named for it, as in light_170."""
    species = {name: config.Species(name=name) for name in definition.species}
    species["M"] = config.Species(name="M", is_third_body=True)
    gas, reactions = config.Phase(name="gas", species=list(species.values())), []
    for position, entry in enumerate(definition.reactions):
        equation, text = parse_equation(entry.equation, species), str(entry.k or entry.rate)
        law, names = ({}, []) if "low" in text else factors_of(text, definition.parameters)
        reactants = Counter(name for name in names if name in species)
        products = Counter(equation.products)
        if entry.rate:
            products.update(reactants)
            products.subtract(equation.reactants)
        else:
            reactants.update(equation.reactants)
        parts = {
            side: [(species[name], float(count)) for name, count in counts.items() if count]
            for side, counts in (("reactants", reactants), ("products", products))
        } | {"gas_phase": gas}
        if troe := re.match(r"low(\d+)", text):
            for ours, theirs in (("low", "k0"), ("high", "kinf")):
                limit, _ = factors_of(definition.parameters[ours + troe[1]], definition.parameters)
                law |= {f"{theirs}_{key}": value for key, value in limit.items()}
            centre = re.search(r"\* ([\d.]+)\^", text)
            reactions.append(config.Troe(Fc=float(centre[1]) if centre else 1.0, **law, **parts))
        elif given := set(names) & set(varied):
            name = f"{given.pop()}_{position}"
            reactions.append(config.UserDefined(name=name, scaling_factor=law["A"], **parts))
        else:
            reactions.append(config.Arrhenius(**law, **parts))
    return config.Mechanism(species=list(species.values()), phases=[gas], reactions=reactions)


class Micm:
    """The cells of one state share their steps, so it is given them in `groups`."""

    def __init__(self, mechanism, task, kind, rtol, first_step, groups):
        self.task, self.groups = task, groups
        self.solver = MICM(mechanism=mechanism, solver_type=getattr(SolverType, kind))
        order = self.solver.create_state(1).get_species_ordering()
        atol = rtol * task.typical_size[np.argsort([order[name] for name in task.species])]
        # A state takes its tolerances when it is created.
        self.solver.set_solver_parameters(
            BackwardEulerSolverParameters(rtol, list(atol))
            if kind == "backward_euler"
            else RosenbrockSolverParameters(rtol, list(atol), h_start=first_step * task.dt[1])
        )

    def __call__(self, cells):
        """The next states, and the seconds. Copying from and to Python is not timed."""
        parts = np.array_split(np.arange(len(cells)), self.groups)
        states, dt = [self._state(cells[rows]) for rows in parts], self.task.dt[1]
        start = time.thread_time()
        for state in states:
            self.solver.solve(state, dt)
        seconds = time.thread_time() - start
        found = [state.get_concentrations() for state in states]
        return np.hstack([[y[name] for name in self.task.species] for y in found]).T, seconds

    def _state(self, cells):
        state = self.solver.create_state(len(cells))
        values = dict(zip(self.task.varied, cells.values.T.tolist(), strict=True))
        air = PRESSURE / (BOLTZMANN * np.array(values["T"]))
        state.set_conditions(values["T"], [PRESSURE] * len(cells), air.tolist())
        state.set_concentrations(dict(zip(self.task.species, cells.states.T.tolist(), strict=True)))
        names = state.get_user_defined_rate_parameters_ordering()
        state.set_user_defined_rate_parameters(
            {name: values[name.removeprefix("USER.").rpartition("_")[0]] for name in names}
        )
        return state
