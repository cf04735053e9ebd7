"""Makes each track's task from a problem: hints, observations and example trajectories."""
