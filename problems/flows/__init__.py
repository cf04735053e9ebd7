"""The parts of a flow that methods may use: cells, their solver, and each kind of flow."""
