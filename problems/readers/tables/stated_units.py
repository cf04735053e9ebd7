"""Units that stand elsewhere than in a heading: in a column, or on a line of their own."""

import re
from collections.abc import Iterator, Mapping

from problems.errors import InputError
from problems.readers.tables.cells import Cells, filled
from problems.readers.tables.grid import Column, Grid
from problems.readers.tables.headers import SPREADS, Headers
from problems.readers.tables.remarks import CONCENTRATION, Remark, names_samples, reads_as_unit
from problems.readers.tables.units import are_same, is_time_unit, is_unit, would_rescale

_UNIT_WORD = re.compile(
    r"[ _.-]*(?:(?<![a-z])(?i:units?(?: of)?|uom|unit[éeà]s?|unidad(?:es?)?|eenheid|enhet)(?![a-z])"
    r"|Units?$|(?i:einheit(?:en)?)|单位|単位)[ _.-]*"
)
#: "All concentrations are in µM", "Units: µM" or "Concentration (µM)".
_STATEMENT = re.compile(
    r"(?:all )?(?P<subject>.*?) ?(?:(?:are |is )?\bin |\bunits? ?[:=] ?|[(\[])"
    r"(?P<unit>[^()\[\]]+?)[)\].]*",
    re.IGNORECASE,
)

#: By their place in the table.
Columns = Mapping[int, Column]


def holds_units(remark: Remark, left: Column | None) -> bool:
    """By its heading, or by its cells if they cannot be words."""
    if _UNIT_WORD.search(remark.text.partition(" (")[0]):
        return True
    cells = {cell.strip("[]") for cell in remark.cells.values()}
    follows_time = left and left.heading.name == "t" and not names_samples(remark)
    if follows_time and all(reads_as_unit(cell) and is_time_unit(cell) for cell in cells):
        return True
    plain = {cell for cell in cells if re.fullmatch(CONCENTRATION, cell)}
    return bool(plain) and all(map(is_unit, cells - plain))


def with_stated_units(
    columns: Columns, of_units: Mapping[int, Remark], grid: Grid, headers: Headers
) -> list[Column]:
    columns = dict(columns)
    for place, remark in of_units.items():
        if units := filled(remark.cells):
            for index in _subjects(place, columns, of_units, headers):
                by_line = _without_gaps(remark, units, columns[index])
                columns[index] = with_units(columns[index], by_line)
    for index, unit in list(_statements(grid, columns, headers)):
        columns[index] = with_units(columns[index], dict.fromkeys(columns[index].cells, unit))
    _require_full_line(grid, columns, headers)
    return list(columns.values())


def with_units(column: Column, units: Cells) -> Column:
    units = {line: re.sub(r"^\[(.*)\]$", r"\1", unit) for line, unit in units.items() if unit}
    for line, unit in units.items():
        if (other := column.unit_at(line)) and not are_same(unit, other):
            raise InputError(f"line {line} is in {' and in '.join(sorted([unit, other]))}.")
    return column._replace(units={**column.units, **units})


def _named(subject: str, columns: Columns, headers: Headers) -> list[int]:
    """The columns that a word such as "time", "A" or "concentration" stands for."""
    if not (named := headers.resolve(subject)):
        return []
    return [
        index
        for index, (heading, *_) in columns.items()
        if (heading.name == named.name if named.name else heading.name != "t")
        and (heading.role in SPREADS) == (named.role in SPREADS)
    ]


def _subjects(
    place: int, columns: Columns, of_units: Mapping[int, Remark], headers: Headers
) -> list[int]:
    """The columns that a column of units is about: those that it names, or stands beside."""
    remark = of_units[place]
    units = {unit.strip("[]") for unit in filled(remark.cells).values()}
    subject = _UNIT_WORD.sub("", remark.text)
    named, meaning = _named(subject, columns, headers), headers.resolve(subject)
    if named and meaning and meaning.name:
        return named
    times = [index for index, column in columns.items() if column.heading.name == "t"]
    if times and all(":" in unit or is_time_unit(unit) for unit in units):
        return times
    if times == [place - 1] and not named and not any(map(is_unit, units)):
        return times
    others = named or [index for index in columns if index not in times]
    # Those since the last column of units, or else those up to the next.
    bounds = [i for i in of_units if i != place and i - 1 not in times]
    before = [i for i in others if i < place and not any(i < bound < place for bound in bounds)]
    after = [i for i in others if i > place and not any(place < bound < i for bound in bounds)]
    leads = any(i < min(others, default=0) and not _is_of_time(of_units[i]) for i in of_units)
    near = (after if leads else before) or others
    near = [i for i in near if columns[i].heading.role not in SPREADS] or near
    near = [i for i in near if not columns[i].heading.unit] or near
    names = sorted({columns[index].heading.name for index in near})
    if len(names) > 1 and not all(_is_amount(name, headers) for name in names):
        raise InputError(
            f"{remark.title} may be of {' or of '.join(names):.100}; head it as in {names[0]}_unit."
        )
    return near


def _is_of_time(remark: Remark) -> bool:
    return all(map(is_time_unit, {*filled(remark.cells).values()}))


def _is_amount(name: str, headers: Headers) -> bool:
    definition = headers.definition
    return not name or (name in definition.species and name != definition.temperature)


def _without_gaps(remark: Remark, units: Cells, column: Column) -> Cells:
    """A unit in the first row alone is of all rows. A dash says that a row has none."""
    if list(units) == [min(remark.cells)] and len({*remark.cells.values()} - {""}) == 1:
        return dict.fromkeys(remark.cells, *units.values())
    for line in filled(column.cells):
        if not remark.cells[line] and not column.unit_at(line):
            raise InputError(f"line {line} has no unit in {remark.title}; add it, or - for none.")
    return units


def _statements(grid: Grid, columns: Columns, headers: Headers) -> Iterator[tuple[int, str]]:
    """What titles and comments above the first row say of the columns that have no unit."""
    first = min((line for column in columns.values() for line in column.cells), default=0)
    for row in (*grid.titles, *(row for row in grid.comments if row.line < first)):
        text = (" " if grid.separator == " " else ",").join(row.cells)
        for match in filter(None, map(_STATEMENT.fullmatch, re.split(" ?(?:[,;]|and ) ?", text))):
            subject, unit = match["subject"], match["unit"]
            is_general = not subject and re.fullmatch(CONCENTRATION, unit)
            for index in _named("value" if is_general else subject, columns, headers):
                heading, _, units = columns[index]
                fits = is_time_unit(unit) if heading.name == "t" else is_unit(unit)
                is_meant = heading.name in ("t", subject) or _is_amount(heading.name, headers)
                if fits and is_meant and not heading.unit and not units:
                    yield index, unit


def _require_full_line(grid: Grid, columns: Columns, headers: Headers) -> None:
    """Saved as text, a unit that was merged across columns stands under the first alone."""
    for cells in grid.subheadings:
        unit = ""
        for index, (heading, _, units) in columns.items():
            if cells[index] or heading.unit or units:
                unit = heading.unit if cells[index] else ""
            elif unit and _is_amount(heading.name, headers) and heading.role not in SPREADS:
                if not would_rescale(unit, heading.name, headers.definition):
                    continue
                raise InputError(
                    f"'{heading.text}' has no unit under it, but stands beside {unit}; add one."
                )
