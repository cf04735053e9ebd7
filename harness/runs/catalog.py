"""Loads the problems that a command names, where a catalog problem may lack its library."""

from collections.abc import Sequence
from dataclasses import dataclass

from problems.errors import MissingExtraError
from problems.problem import Problem, catalog_names, in_catalog, load_problem
from problems.readers.toml import read_table
from problems.schema.definition import END, TrackName, offered_tracks


@dataclass(frozen=True)
class Unavailable:
    name: str
    tracks: tuple[TrackName, ...]
    reason: str


def load_problems(
    sources: Sequence[str], t_end: float | None = None
) -> tuple[list[Problem], list[Unavailable]]:
    """No sources means the whole catalog."""
    problems, unavailable = [], []
    for source in sources or catalog_names():
        try:
            problems.append(load_problem(source, {} if t_end is None else {END: t_end}))
        except MissingExtraError as error:
            if not (path := in_catalog(source)):
                raise
            reason = str(error).removeprefix(f"{source}: cantera: ")
            unavailable.append(Unavailable(path.stem, offered_tracks(read_table(path)), reason))
    return problems, unavailable
