"""The quasi-steady-state reduction, what it costs, and the automatic choice of its species."""
