"""Chemkin files, through Cantera's converter. Importing this needs Cantera."""

import logging
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cantera import ck2yaml

from problems.errors import InputError, located
from problems.readers.files import require_readable

KEYWORDS = {"DUP", "DUPLICATE", "LOW", "HIGH", "TROE", "SRI", "REV", "FORD", "RORD"}
KEYWORDS |= {"PLOG", "CHEB", "TCHEB", "PCHEB"}
#: Below a reaction: a keyword or a collider, and what stands between its slashes.
_ITEM = re.compile(r"([^\s/]+)\s*(?:/([^/\n]*)/?)?")
_FORTRAN_NUMBER = re.compile(r"(?<!\S)([+-]?[\d.]+)[dD]([+-]?\d+)(?!\S)")
_REPEATED = re.compile(r"""Ignoring \w+ (\w+ data|declaration) for species ['"](\S+)['"]""")
_SECTION = re.compile(r"^\s*(ELEM|SPEC|THER|REAC)", re.IGNORECASE | re.MULTILINE)
#: Chemkin takes a section's name cut anywhere after four letters, and Cantera only right there.
_ABBREVIATED = re.compile(
    r"^[ \t]*(ELEME(NT?)?|SPECIE?|REACT(IO?)?)\b", re.IGNORECASE | re.MULTILINE
)


@dataclass(frozen=True)
class Conversion:
    yaml: str
    #: Each converted reaction's line in the Chemkin file. One with REV has become two.
    lines: list[int]
    passed_over: list[str]

    def in_chemkin_lines(self, message: str) -> str:
        """One of Cantera's about the YAML text, which the user never sees."""
        rows = self.yaml.splitlines()

        def place(match: re.Match[str]) -> str:
            above = ("\n".join(rows[: int(n)]) for n in re.findall(r"\d+", match[1]))
            found = (re.findall(r"# Reaction (\d+)", text)[-1:] for text in above)
            lines = [
                f"line {self.lines[int(number) - 1]}" for numbers in found for number in numbers
            ]
            return f" on {' and '.join(lines)}" if lines else ""

        return re.sub(r" on lines? (\d+(?: and \d+)?) of .*\.yaml", place, message)


class _ChemkinParser(ck2yaml.Parser):
    """Cantera's reads only the first keyword of a line, and drops what it cannot place."""

    wants_transport = False

    def read_kinetics_entry(self, entry: Any, surface: bool) -> Any:
        equation, _, below = entry.strip().partition("\n")
        items = [(match[1], match[2]) for match in _ITEM.finditer(below)]
        keywords = {name.upper() for name, _ in items} & KEYWORDS
        colliders = [name for name, _ in items if name.upper() not in KEYWORDS]
        if "RORD" in keywords and "REV" not in keywords:
            raise InputError("RORD needs a reverse rate; add REV.")
        if "REV" in keywords and keywords & {"LOW", "HIGH", "PLOG", "CHEB"}:
            raise InputError("REV is not supported for a reaction that depends on pressure.")
        if keywords & {"TROE", "SRI"} and not keywords & {"LOW", "HIGH"}:
            raise InputError("TROE and SRI need LOW or HIGH; add it.")
        lines, orders = [equation], {"FORD": dict[str, float](), "RORD": dict[str, float]()}
        for name, values in items:
            words = _FORTRAN_NUMBER.sub(r"\1e\2", values or "").split()
            if name.upper() in orders:
                if len(words) != 2:
                    raise InputError(f"{name} takes a species and its order, as in /H2 1.5/.")
                orders[name.upper()][self._declared(words[0])] = float(words[1])
                continue
            label = self._declared(name) if name in colliders else name
            lines.append(label if values is None else f"{label}/{' '.join(words)}/")
        text: Any = "\n".join(lines)  # Cantera's stubs ask for a list, and its code for text
        forward, reverse = super().read_kinetics_entry(text, surface)
        forward.forward_orders = orders["FORD"]
        if reverse:
            reverse.forward_orders = orders["RORD"]
        if forward.kinetics and not isinstance(forward.kinetics, ck2yaml.ThreeBody):
            if colliders:
                raise InputError("it has efficiencies, but no third body that takes them.")
            if "PLOG" in keywords and re.search(r"\+\s*M\s*<?=", equation, re.IGNORECASE):
                ck2yaml.logger.warning(self.entry("reaction", "Issue") + "PLOG leaves out the M.")
        return forward, reverse

    def _declared(self, name: str) -> str:
        """As SPECIES spells it. Cantera would give an order for h2 to a species beside H2."""
        if name in self.species_dict:
            return name
        alike = [label for label in self.species_dict if label.upper() == name.upper()]
        if len(alike) > 1:
            raise InputError(f"{name} could be {' or '.join(alike)}; spell it as one of them.")
        if not alike:
            raise InputError(f"{name} is neither a declared species nor a supported keyword.")
        return alike[0]

    def parse_transport_section(self, lines: Any) -> None:
        """Only a flame needs them, so a fault there is no obstacle unless they are asked for."""
        if self.wants_transport:
            super().parse_transport_section(lines)


def convert(mechanism: Path, thermo: Path | None, transport: Path | None) -> Conversion:
    """In the permissive mode, which changes nothing for a file that does not need it."""
    with TemporaryDirectory() as folder, _log() as records:
        parser: Any = _ChemkinParser()  # Cantera's stubs lack some of it
        parser.permissive = parser.verbose = True
        files = dict.fromkeys(filter(None, [mechanism, thermo]), parser.load_chemkin_file)
        if transport:
            files.setdefault(transport, parser.load_transport_file)
        for path, load in files.items():
            parser.wants_transport = path == transport
            with located(path.name):
                _load(parser, load, path, Path(folder))
                faults = [_one_line(r) for r in records if r.levelno >= logging.ERROR]
                if faults:
                    more = f" There are {len(faults) - 1} more faults." if faults[1:] else ""
                    raise InputError(faults[0] + more)
                _require_parts(parser, has_thermo=path == (thermo or mechanism))
        parser.all_species = parser.species_list
        parser.write_yaml(out_name=(converted := Path(folder) / "converted.yaml"))
        lines = [reaction.line_number + 1 for reaction in parser.reactions]
        return Conversion(converted.read_text(), lines, _notes(records))


def _load(parser: _ChemkinParser, load: Callable[[str], None], path: Path, folder: Path) -> None:
    require_readable(path)
    # Only comments can hold other characters than ASCII, in whatever encoding. The converter
    # would copy them into its YAML, which a tab or a control character then breaks.
    text = re.sub("!.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    text = _without_trailer(text, path.name)
    text = _ABBREVIATED.sub(lambda word: word[0].strip()[:4], text)
    (folder / path.name).write_text(text, encoding="ascii", errors="replace")
    try:
        parser.load_data_file(str(folder / path.name), load, "input")
    except (ValueError, LookupError, AttributeError, TypeError, ck2yaml.InputError) as error:
        line = parser.current_range[0] + 1
        raise InputError(f"Cantera cannot convert it, from line {line} on: {error}.") from None


def _without_trailer(text: str, name: str) -> str:
    """Remarks after the last END, which Chemkin never reads."""
    ends = list(re.finditer(r"^[ \t]*END\b.*", text, re.IGNORECASE | re.MULTILINE))
    kept = text[: ends[-1].end()] if ends else text
    trailer = text[len(kept) :]
    if not trailer.strip() or "=" in trailer or _SECTION.search(trailer):
        return text
    ck2yaml.logger.warning(f"The text after END on line {len(kept.splitlines())} of {name}.")
    return kept


def _require_parts(parser: _ChemkinParser, has_thermo: bool) -> None:
    if not (parser.species_list and parser.reactions):
        raise InputError("as a Chemkin mechanism it needs SPECIES and REACTIONS; check the name.")
    missing = [species.label for species in parser.species_list if species.thermo is None]
    if has_thermo and missing:
        fix = "add them" if parser.files[1:] else 'name their file, as in thermo = "therm.dat"'
        raise InputError(f"there are no thermo data for {_listed(missing)}; {fix}.")


@contextmanager
def _log() -> Iterator[list[logging.LogRecord]]:
    """Keeps what the converter says, in place of printing it."""
    records: list[logging.LogRecord] = []

    def withhold(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    ck2yaml.logger.setLevel(logging.WARNING)
    ck2yaml.logger.addFilter(withhold)
    try:
        yield records
    finally:
        ck2yaml.logger.removeFilter(withhold)


def _one_line(record: logging.LogRecord) -> str:
    """The converter quotes a whole entry between its place and its cause."""
    place, *rest = record.getMessage().split('"""')
    if rest and (line := re.search(r"in (.+) starting on line (\d+)", place)):
        source = "" if record.levelno >= logging.ERROR else f"{line[1]}, "
        quoted = rest[0].strip().partition("\n")[0]
        place = f"{source}line {line[2]} ({' '.join(quoted.split()):.80}): {rest[-1]}"
    return " ".join(place.split())[:400]


def _notes(records: list[logging.LogRecord]) -> list[str]:
    notes, repeated = [], dict[str, list[str]]()
    for text in (_one_line(record) for record in records if record.levelno == logging.WARNING):
        if match := _REPEATED.match(text):
            repeated.setdefault(match[1], []).append(match[2])
        else:
            notes.append(text)
    return [f"All but the first {k} of {_listed(names)}." for k, names in repeated.items()] + notes


def _listed(names: list[str]) -> str:
    distinct = dict.fromkeys(names)
    return textwrap.shorten(", ".join(distinct), 300, placeholder=f" ... ({len(distinct)} in all)")
