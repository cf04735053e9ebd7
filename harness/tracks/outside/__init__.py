"""For each track: what `data` writes, and how a file for `score` becomes a surrogate."""
