"""A parameter that is measured over time."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import FiniteFloat, PlainSerializer, PlainValidator, model_validator

from problems.errors import InputError, located
from problems.schema.values import Table, number_or_text

MAX_ROWS = 100_000


class Series(Table):
    """It names a `table`, until the reader puts that file's `times` and `values` in its place."""

    #: The file. Or give `times` and `values`.
    table: str = ""
    #: Its heading, without the unit. By default the parameter's name, or else the only column
    #: beside the time. Other columns are not read.
    column: str = ""
    #: As under `[learn]`.
    time_column: str = ""
    #: As under `[learn]`.
    sheet: str = ""
    #: Increasing times, in place of a file.
    times: list[FiniteFloat] = []
    #: A value for each of those times.
    values: list[FiniteFloat] = []
    #: Whether each value holds until the next row, and the last for the longest gap between rows.
    #: Otherwise straight lines join the rows.
    hold: bool = False

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if bool(self.table) == bool(self.times or self.values):
            raise InputError('give either a file, as in table = "light.csv", or times and values.')
        if not self.table and not 2 <= len(self.times) == len(self.values) <= MAX_ROWS:
            raise InputError(f"it needs 2 to {MAX_ROWS:,} times, and a value for each.")
        if (np.diff(self.times) <= 0).any():
            raise InputError("the times must increase; sort them, and give each once.")
        return self


def _parameter(value: Any) -> float | str | Series:
    if not isinstance(value, dict | Series):
        return number_or_text(value)
    with located("table"):
        return Series.model_validate(value)


def _stored(value: float | str | Series) -> Any:
    return value.model_dump(exclude_defaults=True) if isinstance(value, Series) else value


Parameter = Annotated[float | str | Series, PlainValidator(_parameter), PlainSerializer(_stored)]
