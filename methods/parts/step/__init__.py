"""The parts of the step track's methods."""
