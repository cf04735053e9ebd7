"""An ideal gas: Cantera parses the mechanism, and the formulas are our own.

They are written once for NumPy, torch and CasADi: `xp` is a `Library`. Each quantity has
a column per state, and species or reactions run down the rows. Units are SI, with kmol.
"""
