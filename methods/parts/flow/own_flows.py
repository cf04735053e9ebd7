"""How large the flows are that a method runs for itself."""

from problems.flows.flow import Extent, Flow

#: So that a flow gets well past its start, it may have so many times the cells that are asked for.
MOST_EXCESS = 3
FEWEST_STEPS = 20


def extent_for(flow: Flow, cells: int, part: str = "validation") -> Extent:
    """As the flow would make that `part` of a task, but shorter where few cells are wanted."""
    steps, reactors, particles = flow.extent(part, cells)
    most = max(MOST_EXCESS * cells // (reactors * particles), FEWEST_STEPS)
    return Extent(min(steps, most), reactors, particles)
