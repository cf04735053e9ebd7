"""A Rosenbrock solver, generated as machine code for one system, with a trajectory to a lane."""
