"""A mechanism's files, as a `Gas` that stands alone."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path

from problems.errors import InputError, import_extra, located
from problems.kinetics.gas.coefficients import UnsupportedError, coefficients, require_supported
from problems.kinetics.gas.phases import cantera_errors, parsed, shipped_file
from problems.kinetics.gas.writing import written_out
from problems.readers.files import require_readable
from problems.schema.gas import Gas, GasAndConditions

YAML_SUFFIXES = (".yaml", ".yml")
#: Cantera's former formats, and its commands that convert them. A CTI file is a program.
CONVERTERS = {".cti": "cti2yaml", ".xml": "ctml2yaml"}
MOST_NOTES = 12
_CHEMKIN_SECTION = re.compile(
    rb"^[ \t]*(ELEM(ENTS)?|SPEC(IES)?|THERMO?)(?![ \t]*=)\s", re.IGNORECASE | re.MULTILINE
)


def standing_alone(given: GasAndConditions, folder: Path) -> Gas:
    """It holds the mechanism itself, unless that ships with Cantera."""
    path, gas = folder / given.mechanism, Gas(**given.model_dump(include={*Gas.model_fields}))
    if given.yaml:
        return gas
    if converter := CONVERTERS.get(path.suffix.lower()):
        raise InputError(f"Cantera no longer reads {path.name}; convert it with its {converter}.")
    if path.suffix.lower() not in YAML_SUFFIXES:
        return _from_chemkin(given, folder)
    for key in ("thermo", "transport"):
        if getattr(given, key):
            raise InputError(f"{key} is for a Chemkin mechanism; remove it.")
    if not path.exists():
        with _placed_in(shipped_file(given.mechanism)):
            coefficients(gas)
        return gas
    with located(given.mechanism), _placed_in(path), cantera_errors() as cantera:
        require_readable(path)
        solution = cantera.Solution(path.resolve(), given.phase, transport_model=None)
        require_supported(solution)
        text = written_out(solution)
    return Gas(mechanism=path.name, reactor=given.reactor, yaml=text)


def refuse_bare_mechanism(path: Path) -> None:
    """For a file that is given as a problem, and is in none of the formats of one."""
    require_readable(path)
    is_canteras = path.suffix.lower() in (*YAML_SUFFIXES, ".cti")
    if is_canteras or (path.suffix != ".toml" and _CHEMKIN_SECTION.search(path.read_bytes())):
        thermo = "" if is_canteras else 'thermo = "therm.dat"  # if those data stand apart\n'
        raise InputError(
            "a mechanism needs conditions. Write a problem file beside it, such as:\n\n"
            f't_end = 0.01\n[cantera]\nmechanism = "{path.name}"\n{thermo}'
            "temperature = 1200\npressure = 101325\n"
            'fuel = "H2"\noxidizer = "O2:1, N2:3.76"\nphi = 1'
        )


def _from_chemkin(given: GasAndConditions, folder: Path) -> Gas:
    import_extra("cantera", "cantera")
    from problems.readers.chemkin import convert

    if given.phase:
        raise InputError("a Chemkin mechanism has one phase; remove phase.")
    path = folder / given.mechanism
    conversion = convert(
        path, *(folder / n if n else None for n in (given.thermo, given.transport))
    )
    with located(path.name), cantera_errors(conversion.in_chemkin_lines):
        solution = parsed(conversion.yaml)
        text = written_out(solution)
    if conversion.passed_over:
        _say_passed_over(path.name, tuple(conversion.passed_over))
    reverses = tuple(i for i, (a, b) in enumerate(pairwise(conversion.lines), 1) if a == b)
    return Gas(mechanism=path.name, reactor=given.reactor, yaml=text, reverses=reverses)


@cache
def _say_passed_over(name: str, notes: tuple[str, ...]) -> None:
    more = [f"And {len(notes) - MOST_NOTES} more such."] if notes[MOST_NOTES:] else []
    listed = "".join(f"\n  {note}" for note in [*notes[:MOST_NOTES], *more])
    logging.getLogger("stiffbench").warning("%s: the converter passed over this:%s", name, listed)


@contextmanager
def _placed_in(path: Path | None) -> Iterator[None]:
    """Adds the line of what is not supported, which Cantera does not keep, or a better phase."""
    try:
        yield
    except UnsupportedError as error:
        assert path is not None
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if not error.words:
            gases = re.findall(r"name:\s*([^\s,]+),?\s+thermo:\s*ideal-gas", text)
            others = ", ".join(name for name in gases if f"'{name}'" not in str(error))
            raise InputError(f"{error} Try {others}." if others else str(error)) from None
        starts = [match.start() for match in re.finditer(r"\b(name|equation):", text)]
        for start, end in pairwise([*starts, len(text)]):
            if {*error.words} <= {*re.split(r"[,}]?\s+|['\"]", text[start:end] + " ")}:
                line = text.count("\n", 0, start) + 1
                raise InputError(f"line {line}: {error}") from None
        raise InputError(str(error)) from None
