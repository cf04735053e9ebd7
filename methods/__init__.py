"""How it is approximated. Each module here defines methods; `parts` holds what they share."""

# Before torch: in a conda environment, NumPy must be the one to load the C++ library.
import numpy  # noqa: F401
