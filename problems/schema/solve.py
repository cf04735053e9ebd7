"""The [solve] table of a problem file."""

from problems.schema.values import Table

#: --no-hints is a change like those of --param, under this name.
HINTS = "solve.hints"


class Solve(Table):
    #: Whether the methods are told anything that a classical solve found.
    hints: bool = True
