"""One reader per file format. `load.py` makes a `Definition` from any of them."""
