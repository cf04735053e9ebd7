"""The parts of a flow that methods may use: cells, their solver, and the stirred reactor."""
