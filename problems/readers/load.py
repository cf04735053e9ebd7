"""Makes a definition that stands alone: it holds the content of the files that it names."""

import re
from pathlib import Path
from typing import Any

from problems.errors import InputError, located, require_known
from problems.readers.cantera import cantera_table
from problems.readers.flow_cells.reading import with_cell_file
from problems.readers.gas_files import refuse_bare_mechanism
from problems.readers.kpp.translation import KPP_SUFFIXES, SKIP, kpp_table
from problems.readers.musicbox.translation import MUSICBOX_SUFFIX, musicbox_table
from problems.readers.petab.files import is_petab
from problems.readers.petab.translation import petab_table
from problems.readers.petab.wrapping import wrapped_learn
from problems.readers.sbml.translation import sbml_table
from problems.readers.tables.measurements import read_measurements
from problems.readers.tables.series import read_series
from problems.readers.tables.units import Units
from problems.readers.toml import read_table
from problems.schema.definition import END, Definition

SBML_SUFFIXES = (".xml", ".sbml")


def read_definition(path: Path, t_end: float | None = None) -> Definition:
    if is_petab(path):
        table = petab_table(path)
    elif path.suffix.lower() in SBML_SUFFIXES:
        table = sbml_table(path)
        if t_end is None:
            raise InputError("SBML has no time span; add --t-end.")
    elif path.suffix.lower() in KPP_SUFFIXES:
        table = kpp_table(path, {} if t_end is None else {END: t_end})
        if t_end is None and END not in table:
            raise InputError("no plain assignment gives TEND a value; add --t-end.")
    elif path.suffix.lower() == MUSICBOX_SUFFIX:
        table = musicbox_table(path)
        if t_end is None and END not in table:
            raise InputError("it has no simulation length; add --t-end.")
    else:
        refuse_bare_mechanism(path)
        table = _with_mechanism(read_table(path), path.parent)
    table = {"name": path.stem} | table | ({} if t_end is None else {END: t_end})
    definition = _with_series(Definition.model_validate(table), path.parent)
    return _with_measurements(with_cell_file(definition, path.parent), path.parent)


def _with_mechanism(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "petab" in table:
        if table.keys() & {"mechanism", "cantera"}:
            raise InputError("a PEtab problem brings its own model; remove the other.")
        name = str(table.pop("petab"))
        with located(f"petab: {name}"):
            base = petab_table(folder / name)
        with located("learn"):
            table["learn"] = wrapped_learn(base["learn"], table.get("learn", {}))
    elif "mechanism" in table:
        name = table.pop("mechanism")
        suffix = Path(str(name)).suffix.lower()
        if suffix not in (*KPP_SUFFIXES, *SBML_SUFFIXES, MUSICBOX_SUFFIX):
            raise InputError(
                "mechanism: name an SBML, KPP or MusicBox file; a Cantera file goes under "
                "[cantera], and a PEtab problem under the key petab."
            )
        with located(f"mechanism: {name}"):
            if suffix in KPP_SUFFIXES:
                base = kpp_table(folder / name, table)
                table.pop(SKIP, None)
            else:
                base = (sbml_table if suffix in SBML_SUFFIXES else musicbox_table)(folder / name)
    elif "cantera" in table and "at_start" not in table:  # a stored problem has those rules already
        if "species" in table:
            raise InputError("[cantera] brings its own species; remove [species].")
        with located("cantera"):
            base = cantera_table(table.pop("cantera"), folder)
    else:
        return table
    return _overridden(base, table)


def _overridden(base: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    merged = base | table
    for key in (
        base.keys()
        & table.keys()
        & {"species", "parameters", "at_start", "reactions", "events", "fixed", "signed"}
    ):
        if not isinstance(table[key], type(base[key])):
            raise InputError(
                f"{key}: expected a {'list' if isinstance(base[key], list) else 'table'}."
            )
        if isinstance(base[key], dict):
            merged[key] = base[key] | table[key]
        else:
            merged[key] = base[key] + [entry for entry in table[key] if entry not in base[key]]

    # A new name that nothing else in the file uses is a typing mistake.
    texts = [table.get(key) for key in ("reactions", "at_start", "events")]
    texts += table.get("parameters", {}).values()
    used = set(re.findall(r"\w+", " ".join(map(str, texts))))
    for key, kind in (("species", "species"), ("parameters", "parameter")):
        with located(key):
            require_known(kind, table.get(key, {}).keys() - used, base[key])
        for name in table.get(key, {}).keys() - table.get("at_start", {}).keys():
            merged["at_start"].pop(name, None)
    if "columns" in base and "columns" not in table:
        merged["columns"] = list(dict.fromkeys([*base["columns"], *merged["species"]]))
    return merged


def _with_series(definition: Definition, folder: Path) -> Definition:
    read = {}
    for name, series in definition.tabulated.items():
        if series.table:
            with located(f"parameters: {name}: {series.table}"):
                read[name] = read_series(folder / series.table, name, series, definition)
    return definition.model_copy(update={"parameters": definition.parameters | read})


def _with_measurements(definition: Definition, folder: Path) -> Definition:
    if not (learn := definition.learn):
        return definition
    units, shared = Units(definition), learn
    read = {"time_column": "", "sheet": ""}  # so that the same readings are the same problem

    def filled(table: Any) -> Any:
        if not isinstance(table.data, str):
            return table.model_copy(update=read)
        keys = {key: getattr(table, key) or getattr(shared, key) for key in read}
        with located(f"learn: data: {table.data}"):
            columns = read_measurements(folder / table.data, definition, units, **keys)
        return table.model_copy(update=read | {"data": columns})

    learn = filled(learn).model_copy(update={"experiments": list(map(filled, learn.experiments))})
    return definition.model_copy(update={"learn": learn})
