"""The solver and stored surrogates as objects that a user's program calls, with arrays."""
