"""The parts of a fit of constants: the misfit, the descent, and the errors."""
