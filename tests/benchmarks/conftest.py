"""Writes the timings as a Markdown table, with the ratios within each group."""

import statistics
from pathlib import Path

import pytest

from harness.grouping import grouped
from harness.runs.environment import hardware, versions
from harness.text import markdown_table

TABLE = Path("results/local/benchmarks.md")


@pytest.fixture(scope="session")
def timings():
    rows = []
    yield rows
    sections = []
    for group, own in grouped(rows, lambda row: row[0]).items():
        fastest = min(seconds for *_, seconds in own)
        cells = [
            [case, note, f"{1e3 * seconds:.4g}", f"{seconds / fastest:.2f}"]
            for _, case, note, seconds in own
        ]
        header = ["case", "note", "median ms", "ratio to the fastest"]
        sections.append(f"## {group}\n\n{markdown_table(header, cells)}")
    libraries = ", ".join(f"{name} {version}" for name, version in versions().items())
    head = f"# Timings\n\nFrom one run of `tox -e bench`, on one thread of: {hardware('cpu')}.\n"
    TABLE.parent.mkdir(parents=True, exist_ok=True)
    TABLE.write_text("\n".join([f"{head}Versions: {libraries}.\n", *sections]), encoding="utf-8")


@pytest.fixture
def timed(benchmark, timings):
    """Times a function and returns its result. `rounds` is for slow ones."""

    def measure(group, case, function, note="", rounds=None):
        benchmark.group = group
        result = benchmark.pedantic(function, rounds=rounds) if rounds else benchmark(function)
        timings.append((group, case, note, statistics.median(benchmark.stats.stats.data)))
        return result

    return measure
