"""The tracks by name, in the order of their tables."""

from harness.tracks.emulate.track import EmulateTrack
from harness.tracks.learn.track import LearnTrack
from harness.tracks.solve.track import SolveTrack
from harness.tracks.step.track import StepTrack
from harness.tracks.track import Track

TRACKS: dict[str, Track] = {
    kind.name: kind() for kind in (SolveTrack, LearnTrack, EmulateTrack, StepTrack)
}


def track_order(name: str) -> int:
    return list(TRACKS).index(name)
