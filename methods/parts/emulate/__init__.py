"""The parts of the emulate track's methods."""
