"""`predict --cells`: one chemistry step of a file of cells."""

from collections.abc import Sequence
from pathlib import Path

from harness.commands.loading import load_surrogate
from harness.commands.solutions import MOST_NUMBERS, Sheet
from methods.plugins import Plugin
from problems.errors import InputError, located


def next_states_sheet(folder: Path, cells: Path, plugins: Sequence[Plugin]) -> Sheet:
    loaded, rows = load_surrogate(folder, plugins), []
    header = [*loaded.problem.model.species, "fell_back"]
    with located(cells):
        for states, fell_back in loaded.track.next_states(loaded.problem, loaded.surrogate, cells):
            rows += [[*y, int(flag)] for y, flag in zip(states.tolist(), fell_back, strict=True)]
            if len(rows) * len(header) > MOST_NUMBERS:
                raise InputError(f"it holds over {MOST_NUMBERS:,} numbers; split it.")
    return Sheet(header, rows)
