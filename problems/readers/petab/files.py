"""Opens the files of a PEtab problem, and has the petab library check them.

We open them ourselves, as the library would fetch a URL, and has no limit on their size.
"""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from problems.errors import InputError, import_extra, located
from problems.readers.files import read_spreadsheet_text, read_text
from problems.readers.gas_files import YAML_SUFFIXES
from problems.readers.sbml.document import open_sbml
from problems.readers.sbml.mathml import unsupported
from problems.schema.learn import MAX_EXPERIMENTS

MAX_MEASUREMENTS = 100_000
#: Where each row of measurements stands, for messages.
PLACE = "_place"
_REQUIRED_COLUMNS = {
    "parameter": ("parameterId", "parameterScale", "lowerBound", "upperBound", "estimate"),
    "condition": ("conditionId",),
    "observable": ("observableId", "observableFormula", "noiseFormula"),
    "measurement": ("observableId", "simulationConditionId", "measurement", "time"),
}
#: A table may have columns of its own, so PEtab passes over a misspelling of these.
_OPTIONAL_COLUMNS = {
    "parameter": ("objectivePriorType", "objectivePriorParameters"),
    "observable": ("observableTransformation", "noiseDistribution"),
    "measurement": ("preequilibrationConditionId",),
}


@dataclass(frozen=True)
class PetabFiles:
    """The SBML document, and data frames as the petab library has them."""

    document: Any
    parameters: Any
    conditions: Any
    observables: Any
    measurements: Any


def is_petab(path: Path) -> bool:
    """Cantera's files are YAML too."""
    keys = r"""(?m)(^|[{,])\s*["']?(format_version|parameter_files?)["']?\s*:"""
    return path.suffix.lower() in YAML_SUFFIXES and bool(re.search(keys, read_text(path)))


def library() -> Any:
    return import_extra("petab.v1", "petab")


def open_petab(path: Path) -> PetabFiles:
    petab, names = library(), _file_names(path)
    with located(names["sbml"][0]):
        document = open_sbml(path.parent / names["sbml"][0])
    tables = {kind: _joined(path.parent, names[kind], kind) for kind in _REQUIRED_COLUMNS}
    if len(tables["measurement"]) > MAX_MEASUREMENTS:
        raise InputError(f"it has over {MAX_MEASUREMENTS:,} measurements; split it.")
    if tables["measurement"].simulationConditionId.nunique() > MAX_EXPERIMENTS:
        raise InputError(f"it has over {MAX_EXPERIMENTS:,} experiments; split it.")
    _require_numbers(tables["measurement"], ("time", "measurement"), may_be_empty=False)
    _require_numbers(tables["parameter"], ("lowerBound", "upperBound", "nominalValue", "estimate"))
    _require_pairs(tables["parameter"])
    with petab_errors():
        return PetabFiles(
            document,
            petab.get_parameter_df(tables["parameter"].drop(columns=PLACE)),
            petab.get_condition_df(tables["condition"].drop(columns=PLACE)),
            petab.get_observable_df(_respelled(tables["observable"].drop(columns=PLACE))),
            petab.get_measurement_df(tables["measurement"]),
        )


def lint(files: PetabFiles) -> None:
    """The checks of `lint_problem`, which would only log what it finds."""
    petab = library()
    model = petab.models.sbml_model.SbmlModel(sbml_document=files.document)
    parameters, conditions = files.parameters, files.conditions
    observables, measurements = files.observables, files.measurements
    with located("observable table"), petab_errors():
        petab.check_observable_df(observables)
        for name in filter(model.has_entity_with_id, observables.index):
            raise InputError(f"{name} is an id of the model too; rename the observable.")
    with located("condition table"), petab_errors():
        petab.check_condition_df(conditions, model, observables)
    with located("measurement table"), petab_errors():
        petab.check_measurement_df(measurements, observables)
        petab.assert_measurement_conditions_present_in_condition_table(measurements, conditions)
    with located("parameter table"), petab_errors():
        petab.check_parameter_df(parameters, model, observables, measurements, conditions)
        petab.assert_model_parameters_in_condition_or_parameter_table(model, conditions, parameters)


@contextmanager
def petab_errors() -> Iterator[None]:
    """The library has no error of its own."""
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of pandas
            yield
    except InputError:
        raise
    except RecursionError:
        raise InputError("it nests too deeply; flatten it.") from None
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{' '.join(str(error).split()):.500}") from None


def _file_names(path: Path) -> dict[str, list[str]]:
    """By the kind of file."""
    yaml = import_extra("yaml", "petab")
    try:
        # As text only, and with no aliases written out.
        keys = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"it is not valid YAML: {' '.join(str(error).split()):.300}") from None
    if not isinstance(keys, dict) or not isinstance(version := keys.get("format_version"), str):
        raise InputError("it is no PEtab problem, as it has no format_version.")
    if version.partition(".")[0] != "1":
        raise InputError(f"it is PEtab version {version:.20}; stiffbench reads version 1.")
    if extensions := keys.get("extensions"):
        listed = [name for name in extensions if isinstance(name, str)]
        raise unsupported(f"PEtab extensions ({', '.join(listed):.200})")
    problems = keys.get("problems")
    if not isinstance(problems, list) or not problems or not isinstance(problems[0], dict):
        raise InputError("problems: list the problem's files there.")
    if len(problems) > 1:
        raise unsupported("several problems in one file")
    if problems[0].get("mapping_files"):
        raise unsupported("mapping tables")
    names = {"parameter": _listed(keys, "parameter_file")}
    for kind in ("sbml", "condition", "observable", "measurement"):
        names[kind] = _listed(problems[0], f"{kind}_files")
    if len(names["sbml"]) > 1:
        raise unsupported("several SBML models")
    return names


def _listed(keys: dict[str, Any], key: str) -> list[str]:
    names = [keys[key]] if isinstance(keys.get(key), str) else keys.get(key)
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise InputError(f"{key}: name one file or more.")
    for name in names:
        if "://" in name:
            raise InputError(f"{key}: {name:.200} is a URL; download the file, and name the copy.")
    if len(set(names)) < len(names):
        raise InputError(f"{key}: a file is listed twice; remove one.")
    return names


def _joined(folder: Path, names: list[str], kind: str) -> Any:
    import pandas as pd

    tables = []
    for name in names:
        with located(name):
            table = _table(read_spreadsheet_text(folder / name))
            for column in (heading for heading in _REQUIRED_COLUMNS[kind] if heading not in table):
                raise InputError(
                    f"it has no column {column}. The first line of a PEtab table is its header, "
                    "and tabs separate the cells."
                )
            for meant in _OPTIONAL_COLUMNS.get(kind, ()):
                for column in get_close_matches(meant, table.columns, cutoff=0.9):
                    if meant not in table:
                        raise InputError(f"the column {column} would be ignored; name it {meant}.")
        tables.append(table.assign(**{PLACE: [f"{name}: line {row + 2}" for row in table.index]}))
    return pd.concat(tables, ignore_index=True)


def _table(text: str) -> Any:
    """Without the spaces, empty rows and empty columns that a spreadsheet leaves."""
    import pandas as pd

    trimmed = "\n".join("\t".join(map(str.strip, line.split("\t"))) for line in text.splitlines())
    options = {"index_col": False, "skip_blank_lines": False, "low_memory": False}
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(io.StringIO(trimmed), sep="\t", **options)
    except (ValueError, pd.errors.ParserWarning) as error:
        raise InputError(f"it is no table: {' '.join(str(error).split()):.200}") from None
    unnamed = [h for h in table if h.startswith("Unnamed: ") and table[h].isna().all()]
    return table.drop(columns=unnamed).dropna(how="all")


def _respelled(observables: Any) -> Any:
    """Published problems write ** for a power, and an observable's id in its own noise formula."""
    rows = observables.to_dict("records")
    for row in rows:
        if isinstance(noise := row["noiseFormula"], str):
            parts = re.split(rf"\b{re.escape(str(row['observableId']))}\b", noise)
            row["noiseFormula"] = f"({row['observableFormula']})".join(parts)
        for key in ("observableFormula", "noiseFormula"):
            row[key] = row[key].replace("**", "^") if isinstance(row[key], str) else row[key]
    return type(observables)(rows, columns=observables.columns)


def _require_numbers(table: Any, columns: tuple[str, ...], may_be_empty: bool = True) -> None:
    """The library does not say in which line."""
    import pandas as pd

    for column in (heading for heading in columns if heading in table):
        is_wrong = pd.to_numeric(table[column], errors="coerce").isna()
        is_wrong &= table[column].notna() | (not may_be_empty)
        for place, cell in zip(table[PLACE][is_wrong], table[column][is_wrong], strict=True):
            shown = "" if pd.isna(cell) else f"{cell:.60}"
            raise InputError(
                f"{place}: {column} is '{shown}'; write a number with a decimal point."
            )


def _require_pairs(parameters: Any) -> None:
    """The library stumbles over a prior with one number."""
    for column, cells in parameters.filter(like="PriorParameters").items():
        for row, cell in cells.dropna().items():
            if str(cell).count(";") != 1:
                raise InputError(
                    f"{parameters[PLACE][row]}: {column} is '{cell!s:.60}'; write two numbers, "
                    "as in 0;1."
                )
