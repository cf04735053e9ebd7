"""The keys of a problem file and their checks, a file per table."""
