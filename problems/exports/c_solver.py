"""The generated solver in C: its programs, and the numbers that solver.c.jinja drives them with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import casadi
import numpy as np

from problems.compiler.c_code import CCode
from problems.compiler.program import Program
from problems.errors import InputError
from problems.flows.conserved import Conserved
from problems.formulas.switch_search import COINCIDENT, INSTANT
from problems.kinetics.symbolic import Linearised
from problems.kinetics.system import FEWEST_WATCHED_STEPS, Model
from problems.readers.flow_cells.gas_cells import HOTTEST
from problems.solvers.rosenbrock.machine_code import FEWEST_ROUNDS, TOO_LARGE, is_too_large
from problems.solvers.rosenbrock.retreat import with_retreat
from problems.solvers.rosenbrock.sparse_lu import SparseLu
from problems.solvers.rosenbrock.step import (
    FINISHED,
    MOST_GROWTH,
    RUNNING,
    write_steps,
)
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import CAREFUL_RTOL, SolverSettings
from problems.solvers.work import MAX_STEPS, STEPS_FACTOR, STEPS_POWER
from problems.tasks import standalone

#: Of a cell's second try, as a share of dt.
CAREFUL_FIRST_STEP = 1e-6
#: The ramps that replace switches in the species are made for one tolerance, and need it.
SWITCHING_RTOL = 1e-8
#: A flow's clock may round past the ends of the span by this share of it.
OVERRUN = 1e-9
#: Mass fractions that miss 1 by more are no error of a flow solver, but other numbers.
SUM_SLACK = 0.1


@dataclass(frozen=True)
class CSolver:
    #: The absolute tolerances are rtol times these.
    floors: np.ndarray
    #: As a share of dt.
    first_step: float
    #: Each with the lowest rtol that it serves, from loose to tight.
    schemes: Mapping[str, float] = field(default_factory=lambda: {SolverSettings.scheme: 0.0})

    @classmethod
    def standing_alone(cls, floors: np.ndarray) -> Self:
        """For a user's own program, of whose cells nothing is known."""
        schemes = {standalone.LOOSE_SCHEME: standalone.LOOSE_RTOL, standalone.TIGHT_SCHEME: 0.0}
        return cls(floors, standalone.FIRST_STEP, schemes)

    def write(self, code: CCode, model: Model, varied: Sequence[str]) -> dict[str, Any]:
        """Adds its functions to `code`, and gives the template's values."""
        if model.events:
            raise InputError("a cell has no history, so there may be no events; remove them.")
        system = model.system.softened(SWITCHING_RTOL, SWITCHING_RTOL * self.floors)
        if is_too_large(system):
            raise InputError(f"{TOO_LARGE}; reduce it first.")
        linearised, names, program = Linearised(system), system.parameter_names, Program()
        values = enumerate(system.parameter_values.tolist())
        step = write_steps(
            program,
            linearised,
            SparseLu(linearised.size, linearised.pattern),
            {name: SCHEMES[name] for name in self.schemes},
            fixed={index: value for index, value in values if names[index] not in varied},
        )
        rtol = program.variable(1)
        program.assign([step.rtol_and_atol], lambda x: x * casadi.DM([1, *self.floors]), rtol)
        outset = program.taken()
        steps = step.calls
        if system.marks:
            steps = with_retreat(program, linearised, system.marks.repeats, step)

        gas, clock = Conserved(system).gas, [step.piece.start] * system.depends_on_time
        is_temperature = np.array(model.species) == model.temperature
        has_switches = system.has_ramps or system.marks
        lowest = [0.0 if gas and name == gas.held else -np.inf for name in varied]
        return {
            "steps": [
                (lowest_rtol, code.function_of(program, outset + steps[name]))
                for name, lowest_rtol in self.schemes.items()
            ],
            "rates_function": code.function_of(program, step.rates.calls),
            "rows": step.rows
            | {"rtol": rtol.start, "rates": step.rates.outputs[0].start, "table": program.rows},
            "parameter_rows": [step.p[names.index(name)] for name in varied] + clock,
            "lowest_state": np.where(is_temperature & bool(gas), 0.0, -np.inf),
            "lowest_parameters": lowest + [model.t_start - OVERRUN * model.span] * len(clock),
            "lifted_to": np.where(model.is_signed, -np.inf, 0.0),
            "deepest": np.where(
                model.is_signed, -np.inf, -standalone.MOST_UNDERSHOOT * self.floors
            ),
            "loosest": SWITCHING_RTOL if has_switches else standalone.LOOSEST_SAFE_RTOL,
            "longest_share": 1 / FEWEST_WATCHED_STEPS if system.marks else np.inf,
            "hottest": max(HOTTEST, 2 * model.initial[0]),
            "first_step": self.first_step,
            **(_gaps(model, varied) if clock else {}),
            **_CONSTANTS,
        }


_CONSTANTS = {
    "careful_rtol": CAREFUL_RTOL,
    "careful_first_step": CAREFUL_FIRST_STEP,
    "steps_allowed": (STEPS_FACTOR, STEPS_POWER),
    "sum_slack": SUM_SLACK,
    "most_steps": MAX_STEPS,
    "most_growth": MOST_GROWTH,
    "fewest_rounds": FEWEST_ROUNDS,
    "running": RUNNING,
    "finished": FINISHED,
    "hair": (2 * COINCIDENT, 2 * INSTANT),
}


def _gaps(model: Model, varied: Sequence[str]) -> dict[str, np.ndarray]:
    """Between the switches in time, which are sought here, once."""
    search = model.system.switches
    for name in map(str, search.symbols):
        if name in varied or name in model.species:
            raise InputError(
                f"{name} decides when the rates switch, so it cannot differ between cells. Make "
                "it a fixed parameter, or name the parameter that follows the time in --vary."
            )
    switches = model.switches_until(model.t_end)
    edges = np.array([model.t_start, *switches, model.t_end + OVERRUN * model.span])
    longest = np.diff(edges) / model.fewest_steps if len(switches) else np.array([np.inf])
    bound = model.step_bound if search.drifts else model.watched_step
    return {"edges": edges, "longest_steps": longest.clip(max=bound)}
