"""From text to SymPy, and from SymPy to code."""
