"""Rows or columns of one time are pooled as replicates, so nothing may tell them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from problems.errors import InputError
from problems.readers.tables.cells import CLOCK, NUMBER, Cells, carried_down, filled
from problems.readers.tables.grid import Column, Grid
from problems.readers.tables.headers import ROLES
from problems.readers.tables.remarks import DATE, Remark, names_replicates, names_samples

_EXPERIMENT = re.compile(
    r"(?:\w*condition|experiment|exp|treatment|group|dose|strain|genotype|catalyst|solvent"
    r"|temp(?:erature)?)s?[ _]?(?:id|name)?",
    re.IGNORECASE,
)
_SPREAD = re.compile(rf"{ROLES['sd']}|{ROLES['sem']}|cv|rsd|var(?:iance)?", re.IGNORECASE)
_MEAN = re.compile(ROLES["mean"], re.IGNORECASE)
_SAYS_REPLICATE = re.compile(
    r"(?:r|rep(?:l|licate|eat(?:ed)?)?|(?:du|tri)plicate|trial|re-?(?:run|measured))[ _.#-]*[0-9]*",
    re.IGNORECASE,
)
_DAY = re.compile(
    rf"{DATE.pattern}|^[ap]\.?m\.?$|^(?:mon|tues?|wed|thu|fri|sat|sun)(?:\w*day)?$", re.I
)

#: The lines that hold readings of one quantity, each with its time.
Series = Mapping[int, float]


def require_one_experiment(
    grid: Grid, remarks: Sequence[Remark], columns: Sequence[Column], times: Mapping[int, float]
) -> None:
    series = defaultdict[str, dict[int, float]](dict)
    for heading, cells, _ in columns:
        if heading.name != "t":
            series[heading.name] |= {line: times[line] for line in filled(cells)}
        elif any(map(CLOCK.fullmatch, cells.values())) and "elapsed" not in heading.text.lower():
            _require_one_day(remarks, cells)
    replicates = [remark.cells for remark in remarks if names_replicates(remark)]
    words = {  # not the rows that are commented out
        row.line: " ".join(row.cells).strip()
        for row in grid.comments
        if sum(bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell)) for cell in row.cells) < 2
    }
    for remark in [*remarks, Remark("#", words)]:
        for lines in series.values():
            _require_readings(remark, lines)
            if names_replicates(remark):
                continue
            # Replicates may each have a sample name or a date.
            for part in _split(lines, replicates if names_samples(remark) else []):
                if labels := _groups(remark, part):
                    raise _refusal("a comment" if remark.cells is words else remark.title, labels)
    _require_one_title(grid, columns)


def _refusal(subject: str, labels: set[str]) -> InputError:
    first, second = sorted(label or "the rest" for label in labels)[:2]
    return InputError(
        f"{subject} tells {first:.30} from {second:.30}. Give each experiment its own file or "
        "sheet. If they are replicates, remove it, or head it replicate."
    )


def _split(series: Series, columns: Sequence[Cells]) -> list[Series]:
    parts = defaultdict[tuple[str, ...], dict[int, float]](dict)
    for line, time in sorted(series.items()):
        parts[tuple(cells[line] for cells in columns)][line] = time
    return list(parts.values())


def _groups(remark: Remark, series: Series) -> set[str]:
    """The labels by which a column parts the rows, if it does."""
    if _EXPERIMENT.fullmatch(remark.text) and len(labels := {*filled(remark.cells).values()}) > 1:
        return labels
    for view in _views(remark.cells, series):
        times = defaultdict[str, set[float]](set)
        at_time = defaultdict[float, list[str]](list)
        for line, time in series.items():
            label = "" if _SAYS_REPLICATE.fullmatch(view[line]) else view[line]
            times[label].add(time)
            at_time[time].append(label)
        # A label that holds for one time only names a sample, or remarks on it.
        lasting = {label for label in times if len(times[label]) > 1}
        met = [lasting.intersection(labels) for labels in at_time.values() if len(labels) > 1]
        parted = [labels for labels in met if len(labels) > 1]
        if 2 * len(parted) > len(met):
            return parted[0]
        blocks = [label for label, _ in groupby(view[line] for line in series)]
        if len(blocks) == len(times):  # one after another, though each has times of its own
            for a, b in pairwise(label for label in blocks if label in lasting):
                if max(min(times[a]), min(times[b])) < min(max(times[a]), max(times[b])):
                    return {a, b}
    return set()


def _views(cells: Cells, series: Series) -> Iterator[Cells]:
    """The label of each row: as it stands, as in cold_1 and cold_2, or as it heads a block."""
    stated = filled(cells)
    labels = {line: stated.get(line, "") for line in series}
    yield labels
    yield {line: " ".join(re.findall(r"[^\W\d_]{2,}", label)) for line, label in labels.items()}
    lines = list(series)
    restarts = [(0, lines[0]), *((a, b) for a, b in pairwise(lines) if series[b] < series[a])]
    openings = {
        b: " ".join(stated[n] for n in range(a + 1, b + 1) if n in stated) for a, b in restarts
    }
    if not any(labels[line] for line in lines if line not in openings):
        yield carried_down({line: openings.get(line, "") for line in lines}, "")


def _require_readings(remark: Remark, series: Series) -> None:
    """A row that is marked "sd", or "mean" beside others of its time, is not one more reading."""
    labels = {line: remark.cells.get(line, "") for line in series}
    spreads = [line for line, label in labels.items() if _SPREAD.fullmatch(label)]
    means = {line for line, label in labels.items() if _MEAN.fullmatch(label)}
    counts, of_means = Counter(series.values()), Counter(series[line] for line in means)
    summaries = [n for n in spreads if counts[series[n]] > 1 and labels[n].lower() != "error"]
    summaries += [n for n in sorted(means) if counts[series[n]] > of_means[series[n]]]
    for line in spreads if len(spreads) == len(labels) else summaries:
        raise InputError(
            f"line {line}: {remark.title} marks the row as '{labels[line]}', not as a reading. "
            "Remove such rows; a standard deviation goes in a column headed sd."
        )


def _require_one_day(remarks: Sequence[Remark], clocks: Cells) -> None:
    if any(int(match[1]) > 24 for match in map(CLOCK.fullmatch, clocks.values()) if match):
        return
    for remark in remarks:
        days = {match[0] for match in map(_DAY.match, remark.cells.values()) if match}
        if len(days) > 1 or any(day.lower().startswith("p") for day in days):
            raise InputError(
                f"by {remark.title}, the clock times may be times of day. Write the time since "
                "the start, or head their column elapsed time if they are that."
            )


def _require_one_title(grid: Grid, columns: Sequence[Column]) -> None:
    """Such as "cold" above one column of A, and "hot" above another."""
    readings = {column.heading.text: column.heading for column in columns}
    for row in grid.titles[-1:]:
        above = carried_down(dict(enumerate(row.cells + [""] * len(grid.columns))), "")
        labels = defaultdict[tuple[str, str], set[str]](set)
        for index, (text, _) in enumerate(grid.columns):
            if (heading := readings.get(text)) and not _SAYS_REPLICATE.fullmatch(above[index]):
                labels[heading.name, heading.role].add(above[index])
        for found in labels.values():
            if len(found - {""}) > 1:
                raise _refusal(f"line {row.line}", found)
