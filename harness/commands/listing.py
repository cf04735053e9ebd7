"""The `list` command."""

from collections.abc import Sequence

from harness.runs.catalog import load_problems
from harness.runs.tuning.space import described
from harness.store.record import label
from harness.text import print_table
from harness.tracks.registry import track_order
from methods.contract import Method
from methods.plugins import Plugin
from methods.registry import all_methods
from problems.problem import Problem


def show_catalog(plugins: Sequence[Plugin]) -> None:
    kinds = sorted(all_methods(plugins).values(), key=lambda kind: track_order(kind.track))
    loaded, unavailable = load_problems([])
    problems = [_problem_row(problem) for problem in loaded]
    problems += [[p.name, ", ".join(p.tracks), "", f"skipped: {p.reason}"] for p in unavailable]
    print_table("Problems", ["name", "tracks", "species", "about"], problems)
    about = [[kind.name, kind.track, (kind.__doc__ or "").partition("\n")[0]] for kind in kinds]
    print_table("Methods", ["name", "track", "about"], about)
    settings = [[kind.name, _settings(kind)] for kind in kinds if kind.model_fields]
    print_table(
        "Settings (standard profile; change them with --set)", ["method", "defaults"], settings
    )
    spaces = [[kind.name, described(kind)] for kind in kinds if kind.search_space]
    print_table("Search spaces (for tune)", ["method", "ranges"], spaces)


def _problem_row(problem: Problem) -> list[str]:
    size = str(len(problem.declared.species))
    return [problem.name, ", ".join(problem.tracks), size, problem.definition.description]


def _settings(kind: type[Method]) -> str:
    """A method that extends another shows only what it adds or changes."""
    values, parent = kind().model_dump(), kind.__mro__[1]
    if parent not in all_methods().values():
        return label(values)
    inherited = parent().model_dump()
    changed = {name: value for name, value in values.items() if inherited.get(name, ...) != value}
    return f"as {parent.name}, with {label(changed)}" if changed else f"as {parent.name}"  # type: ignore[attr-defined]
