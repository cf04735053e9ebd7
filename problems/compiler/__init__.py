"""From formulas to machine code."""
