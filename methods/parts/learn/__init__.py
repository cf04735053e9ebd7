"""The parts of the learn track's methods."""
