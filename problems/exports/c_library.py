"""chemistry.c, its header and its Fortran module."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np

from problems.compiler.c_code import CCode, listed, number, quoted
from problems.exports.c_solver import CSolver
from problems.flows.conserved import Conserved
from problems.kinetics.system import Model

FILES = ("chemistry.c", "chemistry.h", "chemistry.f90")
#: Each file opens with it, in a comment.
MARK = "Written by stiffbench"
TIGHTEST_RTOL = 1e-13
#: Of the title, in bytes, so that it fits a line of Fortran.
LONGEST_TITLE = 120


@dataclass(frozen=True)
class CStep:
    """A solver, and perhaps a surrogate in front of it."""

    solver: CSolver
    #: Given the names of the parameters, it adds functions to the code, and returns the text of
    #: `static long judge(Cells cells, double rtol, double strictness)`, which may call `solve`.
    surrogate: Callable[[CCode, Sequence[str]], str] | None = None
    #: The codes with which that hands a cell to the solver.
    reasons: Mapping[str, int] = field(default_factory=dict)
    #: What it solves, if that is not the task's own model.
    model: Model | None = None


def c_library(title: str, model: Model, varied: Sequence[str], step: CStep) -> dict[str, str]:
    """The text of each file. The parameters that are not `varied` become part of the code."""
    code, system, gas = CCode(), model.system, Conserved(model.system).gas
    defaults = dict(zip(system.parameter_names, system.parameter_values, strict=True))
    parameters = {name: defaults[name] for name in varied}
    parameters |= {"t": model.t_start} if system.depends_on_time else {}
    arrays = {"initial_state": model.initial, "default_parameters": [*parameters.values()]}
    arrays |= {"molar_masses": np.append(0.0, gas.weights)} if gas else {}
    values = step.solver.write(code, model, varied) | {
        "surrogate": step.surrogate and step.surrogate(code, varied),
        "code": code,
        "mark": MARK,
        "title": quoted(title)[:LONGEST_TITLE].rstrip("\\"),
        "model": model,
        "gas": gas,
        "clock": system.depends_on_time,
        "species": model.species,
        "parameters": list(parameters),
        "arrays": arrays,
        "reasons": {"FAILED": -1, **step.reasons},
        "tightest": TIGHTEST_RTOL,
    }
    return {name: rendered(Path(__file__).with_name(f"{name}.jinja"), values) for name in FILES}


def rendered(template: Path, values: Mapping[str, object]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template.parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {f.__name__: f for f in (listed, number, quoted, fortran_pieces)}
    return templates.get_template(template.name).render(values)


def fortran_pieces(text: str) -> list[str]:
    """Short constants that join to its UTF-8."""
    pieces = re.findall(rb"([\w ()+,.:=\[\]-]{1,60})|(.)", text.encode(), re.DOTALL)
    return [f'"{plain.decode()}"' if plain else f"char({ord(other)})" for plain, other in pieces]
