"""Reads the cells of a file in blocks, and checks every one."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from problems.errors import InputError, located
from problems.kinetics.system import Model
from problems.readers.files import say_once
from problems.readers.flow_cells.arrays import ARRAY_SUFFIXES, array_source
from problems.readers.flow_cells.columns import DENSITY, DT, PRESSURE, CellHeaders, Source
from problems.readers.flow_cells.gas_cells import Columns, GasCells
from problems.readers.flow_cells.text import text_source
from problems.readers.tables.units import Units
from problems.schema.definition import Definition
from problems.schema.step import CellFile

MAX_BYTES = 20_000_000_000
#: A flow solver's own errors: how far an amount may be below zero, as a share of its cell's
#: largest, and by what share dt may be outside its range.
NEGATIVE_SLACK, DT_SLACK = 1e-3, 1e-5


def with_cell_file(definition: Definition, folder: Path) -> Definition:
    """With what a stored run needs to know of the file. Only its headings are read here."""
    if not (step := definition.step) or not step.states or step.states.sha256:
        return definition
    path = (folder / step.states.file).resolve()
    with located(f"step: states: {step.states.file}"), _opened(path, definition) as source:
        names = {heading.name for heading in source.headings} - {*definition.species, DT}
        if definition.cantera and names & {DENSITY, PRESSURE}:
            names -= {DENSITY, PRESSURE}
            names.add(DENSITY if definition.cantera.is_constant_volume else PRESSURE)
        states = CellFile(file=str(path), sha256=_checksum(path), parameters=sorted(names))
    return definition.model_copy(update={"step": step.model_copy(update={"states": states})})


def checked_cells(path: Path, definition: Definition, model: Model) -> Iterator[Columns]:
    """In blocks, with every species, and those parameters and dt that the file has."""
    headers, units = CellHeaders(definition), Units(definition)
    with _opened(path, definition) as source:
        if source.others:
            say_once(f"{path.name}: these columns are not used: {', '.join(source.others):.200}")
        names = [heading.name for heading in source.headings]
        scales, offsets = np.transpose([headers.conversion(h, units) for h in source.headings])
        gas = GasCells(model, definition, source.headings) if definition.cantera else None
        for numbers, places in source.blocks:
            columns = dict(zip(names, (numbers * scales + offsets).T, strict=True))
            # What is left out is fixed, or in a gas absent.
            for name, value in zip(model.species, model.initial, strict=True):
                columns.setdefault(name, np.full(len(places), value * (name in model.fixed)))
            faults = chain(_faults(columns, definition, model), gas.faults(columns) if gas else ())
            for is_wrong, fault in faults:
                for row in np.flatnonzero(is_wrong):
                    raise InputError(f"{source.place} {places[row]}: {fault}")
            columns |= {name: columns[name].clip(min=0) for name in _amounts(model)}
            yield gas.converted(columns) if gas else columns
        if gas and (assumed := gas.assumptions()):
            say_once(f"{path.name}: {assumed}")


def require_unchanged(states: CellFile) -> None:
    with _reading(path := Path(states.file)):
        if _checksum(path) != states.sha256:
            raise InputError("it has changed since this problem was read; restore it.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a file of cells may have at most {MAX_BYTES:,} bytes.")
        yield
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None


@contextmanager
def _opened(path: Path, definition: Definition) -> Iterator[Source]:
    read = array_source if path.suffix.lower() in ARRAY_SUFFIXES else text_source
    with _reading(path):
        source = read(path, headers := CellHeaders(definition))
        unknown = [text for text in source.others if not headers.recognised([text])]
        _require_species({heading.name for heading in source.headings}, unknown, definition)
        yield source


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_species(names: set[str], others: Sequence[str], definition: Definition) -> None:
    """A gas may leave out absent species, but not where one could hide behind another heading."""
    missing = [name for name in definition.species if name not in {*names, *definition.fixed}]
    if missing and (others or not definition.cantera or "T" in missing):
        unused = f" The columns {', '.join(others):.100} name nothing here." if others else ""
        kind = " A gas needs T, and mass or mole fractions." if definition.cantera else ""
        raise InputError(f"it has no column for {', '.join(missing):.100}; add it.{unused}{kind}")


def _amounts(model: Model) -> list[str]:
    return [name for name in model.species if name not in (*model.signed, model.temperature)]


def _faults(
    columns: Columns, definition: Definition, model: Model
) -> Iterator[tuple[np.ndarray, str]]:
    for name, values in columns.items():
        yield ~np.isfinite(values), f"{name} is missing or not finite; remove the cell."
    amounts = {name: columns[name] for name in _amounts(model)}
    largest = np.max([np.zeros_like(columns[model.species[0]]), *amounts.values()], axis=0)
    fix = "remove the cell." if definition.cantera else "remove the cell, or add it to signed."
    for name, values in amounts.items():
        yield values < -NEGATIVE_SLACK * largest, f"{name} is negative; {fix}"
    if DT in columns and definition.step:
        low, high = definition.step.dt
        is_outside = (columns[DT] < low * (1 - DT_SLACK)) | (columns[DT] > high * (1 + DT_SLACK))
        yield is_outside, f"dt is outside the range under [step], {low:g} to {high:g}; widen that."
