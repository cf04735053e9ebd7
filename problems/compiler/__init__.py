"""From formulas to machine code, or to C."""
