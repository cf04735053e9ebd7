"""Systems of rate equations, and how a definition becomes one."""
