"""The keys of a problem file and their checks, a file per table.

The comment on each field is its entry in the manual.
"""
