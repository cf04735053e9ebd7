"""The catalog's tests, frozen. docs/development.md says when and how to make a new suite."""

import tomllib
from pathlib import Path

from harness.tracks.track import Case

_FROZEN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
SUITE: int = _FROZEN["suite"]
CHECKSUMS: dict[str, dict[str, str]] = _FROZEN["checksums"]


def suite_of(case: Case) -> int | None:
    """None for a problem that is changed or the user's own, and for a test that is cut down."""
    track = case.track.name
    is_frozen = case.definition.hash_on(track) in CHECKSUMS[track].values()
    return SUITE if is_frozen and not case.is_abridged else None
