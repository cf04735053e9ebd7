"""What `run` and `tune` are asked for, from the command line or from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

from harness.runs.environment import default_jobs
from harness.runs.options import numbers
from harness.text import command_line, texts_of
from methods.plugins import Plugin
from problems.errors import InputError

DEFAULT_FOLDER = "results/local"


@dataclass(frozen=True)
class Request:
    """No problems, methods or tracks means all."""

    problems: Sequence[str] = ()
    methods: Sequence[str] = ()
    tracks: Sequence[str] = ()
    seeds: Sequence[int] = (0,)
    profile: str = "standard"
    #: Lists of values by name, as --set and --param give them.
    settings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    changes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    device: str = "auto"
    plugins: Sequence[Plugin] = ()
    max_seconds: float | None = None

    # The rest change no result.
    out: Path = Path(DEFAULT_FOLDER)
    figures: bool = True
    force: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    hang_seconds: float | None = None
    max_memory: float | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError("jobs must be at least 1.")

    def jobs_on(self, device: str) -> int:
        """Of this machine, which also solves the references for a cluster."""
        return self.jobs or default_jobs(device)

    @classmethod
    def of(
        cls,
        problems: object = (),
        methods: object = (),
        seeds: int = 1,
        first_seed: int = 0,
        settings: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
        plugins: object = (),
        max_seconds: float | None = None,
        out: str | PathLike[str] = DEFAULT_FOLDER,
        track: object = None,
        **others: Any,
    ) -> Self:
        """From options as users give them, where one value may stand for a list."""
        if seeds < 1 or first_seed < 0:
            raise InputError("seeds must be at least 1, and first_seed at least 0.")
        return cls(
            problems=texts_of(problems),
            methods=texts_of(methods),
            tracks=[name.lower() for name in texts_of(track or ())],
            seeds=range(first_seed, first_seed + seeds),
            settings={name: texts_of(values) for name, values in (settings or {}).items()},
            changes={name: numbers(name, texts_of(v)) for name, v in (params or {}).items()},
            plugins=[Plugin.read(path) for path in texts_of(plugins)],
            # 5 and 5.0 must find the same stored runs.
            max_seconds=None if max_seconds is None else float(max_seconds),
            out=Path(out),
            **others,
        )

    def command(self, *start: str, **budget: object) -> str:
        """The command line that gives the same results."""
        return command_line(
            *start,
            **budget,
            problem=self.problems,
            method=self.methods,
            plugin=[plugin.given for plugin in self.plugins],
            max_seconds=self.max_seconds,
            track=self.tracks,
            set=_assignments(self.settings),
            param=_assignments(self.changes),
            seeds=len(self.seeds),
            first_seed=self.seeds[0],
            profile=self.profile,
            device=self.device,
        )


def _assignments(lists: Mapping[str, Iterable[object]]) -> list[str]:
    return [f"{name}={','.join(map(str, values))}" for name, values in lists.items()]
