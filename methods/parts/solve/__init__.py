"""The parts of the solve track's methods."""
