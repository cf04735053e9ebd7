"""Samples of the user's own cells. Its memory does not grow with their number."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from problems.errors import InputError, located
from problems.flows.cells import Cells
from problems.problem import Problem
from problems.readers.flow_cells.columns import DT
from problems.readers.flow_cells.reading import checked_cells, require_unchanged

FEWEST_CELLS = 20
#: A parameter this near to the problem's differs by a file's rounding.
SAME_VALUE = 1e-4


def cells_in(path: Path, problem: Problem, random: np.random.Generator | None) -> Iterator[Cells]:
    """In blocks. A cell without a dt has one at `random`, or else the longest."""
    setup = problem.flow_setup()
    model, varied, (low, high) = setup.model, setup.varied, setup.table.dt
    usual = dict(zip(model.system.parameter_names, model.system.parameter_values, strict=True))
    for columns in checked_cells(path, setup.definition, model):
        if missing := [n for n in varied if n in setup.forcing.names and n not in columns]:
            raise InputError(f"it has no column for {', '.join(missing):.100}; add it.")
        for name in columns.keys() & {*setup.rate_parameters} - {*varied}:
            if not np.allclose(columns[name], usual[name], SAME_VALUE, 0):
                raise InputError(f"{name} was {usual[name]:g} in all of the training; keep that.")
        states = np.column_stack([columns[name] for name in model.species])
        values = np.empty((len(states), len(varied)))
        for column, name in enumerate(varied):
            values[:, column] = columns.get(name, usual[name])
        shares = random.random(len(states)) if random else np.ones(len(states))
        yield Cells(states, columns.get(DT, low * (high / low) ** shares).clip(low, high), values)


def split_cells(
    problem: Problem, seed: int, most_given: int, most_held: int
) -> tuple[Cells, Cells]:
    """Those for the methods and those held out, each in random order.

    Equal rows, as of an inflow, may be on both sides, as they would be in a flow.
    """
    step = problem.definition.step
    assert step is not None and step.states is not None
    steps, lots = np.random.default_rng(seed).spawn(2)
    given, held, count = _Reservoir(most_given), _Reservoir(most_held), 0
    with located(f"states: {step.states.file}"):
        require_unchanged(step.states)
        for cells in cells_in(Path(step.states.file), problem, steps):
            # Each cell draws a lot. The lowest are held out, and the highest are given.
            drawn, count = lots.random(len(cells)), count + len(cells)
            held.offer(cells, drawn)
            given.offer(cells, -drawn)
        if count < FEWEST_CELLS:
            raise InputError(f"it holds {count} cells; give at least {FEWEST_CELLS}.")
    held_count = max(round(step.holdout * count), 1)
    return given.lowest()[: count - held_count], held.lowest()[:held_count]


class _Reservoir:
    """Keeps the cells with the lowest lots."""

    def __init__(self, size: int) -> None:
        self.size, self.bound = size, np.inf
        self.cells: list[Cells] = []
        self.lots: list[np.ndarray] = []

    def offer(self, cells: Cells, lots: np.ndarray) -> None:
        self.cells.append(cells[lots < self.bound])
        self.lots.append(lots[lots < self.bound])
        if sum(map(len, self.lots)) > 2 * self.size:
            self.lowest()
            self.bound = self.lots[0][-1]

    def lowest(self) -> Cells:
        lots = np.concatenate(self.lots)
        rows = lots.argsort()[: self.size]
        self.cells, self.lots = [Cells.joined(self.cells)[rows]], [lots[rows]]
        return self.cells[0]
