"""The work behind each command."""

# Before torch: in a conda environment, NumPy must be the one to load the C++ library.
import numpy  # noqa: F401
