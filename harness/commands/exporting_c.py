"""`export --c`. A problem's solver needs no torch."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.outputs import Kind, replace_file, require_replaceable, starts_with
from harness.settable import require_settable, with_numbers_for
from harness.text import message
from problems.errors import InputError, located
from problems.exports.c_library import FILES, MARK, CStep, c_library
from problems.exports.c_solver import CSolver
from problems.flows.conserved import Conserved
from problems.kinetics.system import Model
from problems.problem import load_problem
from problems.schema.values import Conditions
from problems.tasks import standalone

if TYPE_CHECKING:
    from methods.plugins import Plugin

SOURCE = Kind("a source file", starts_with(rb"(/\*|!) " + re.escape(MARK.encode())))


def export_solver(source: str, changes: Conditions, vary: Sequence[str], folder: Path) -> None:
    _require_room(folder)
    problem = load_problem(source, changes)
    with located(source):
        for name in problem.definition.guessed:
            raise InputError(f"{name} has no value; give it one with --param.")
        model = with_numbers_for(vary, problem)
        step = CStep(CSolver.standing_alone(standalone.tolerance_floors(problem.model)))
        files = c_library(problem.name, model, _varied(model, vary, ()), step)
    _write(folder, files)


def export_run(run: Path, plugins: "Sequence[Plugin]", vary: Sequence[str], folder: Path) -> None:
    from harness.commands.loading import load_surrogate
    from harness.store.run_folders import load_run

    _require_room(folder)
    loaded, method = load_surrogate(run, plugins), load_run(run).record.method
    with located(run):
        if not hasattr(loaded.surrogate, "in_c"):
            raise InputError(
                f"{method} cannot be exported as C; name a run of a method that can, or the "
                "problem for its solver."
            )
        task, step = loaded.stepper.task, loaded.surrogate.in_c()  # type: ignore[operator]
        title = f"{loaded.problem.name}, by {method}"
        model = step.model or task
        files = c_library(title, model, _varied(model, vary, task.varied), step)
    _write(folder, files)


def _varied(model: Model, named: Sequence[str], trained: Sequence[str]) -> list[str]:
    gas = Conserved(model.system).gas
    varied = list(dict.fromkeys(named or [*([gas.held] if gas else []), *trained]))
    with located("--vary"):
        require_settable(model, varied)
    return varied


def _require_room(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --c needs the name of a folder.")
    for name in FILES:
        require_replaceable(folder / name, SOURCE)


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        replace_file(folder / name, text.encode(), SOURCE)
    message(f"Wrote {', '.join(files)} to {folder}.")
