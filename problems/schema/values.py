"""The kinds of value that a problem file holds."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from problems.errors import InputError, require_known
from problems.formulas.expressions import parse_expression

MAX_POINTS = 100_000

#: Other initial values or parameters for the same system, by name.
Conditions = Mapping[str, float]


def as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError("expected a number, not true or false.")
    if isinstance(value, str):  # such as "1.0D-3" or "3 * 86400"
        if not (parsed := parse_expression(value, {})).is_number:
            raise InputError(f"expected a number, not '{value:.60}'.")
        return float(parsed)
    return value


def number_or_text(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise InputError(f"expected a finite number or an expression in quotes, not {value!r:.60}.")
    return float(value)


def _usable_name(name: str) -> str:
    has_control = any(unicodedata.category(character) == "Cc" for character in name)
    if not 0 < len(name) <= 200 or has_control or name != name.strip():
        raise InputError("a name has 1 to 200 characters, on one line, with no space at its ends.")
    return name


def _distinct(names: list[str]) -> list[str]:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"'{name}' is listed twice; remove one.")
        seen.add(name)
    return names


Number = Annotated[float, BeforeValidator(as_number), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Expression = Annotated[float | str, PlainValidator(number_or_text)]
Name = Annotated[str, AfterValidator(_usable_name)]
Names = Annotated[list[str], AfterValidator(_distinct)]
Count = Annotated[int, Field(ge=2, le=MAX_POINTS)]


def lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError("a key is repeated in another letter case; remove one.")
    return lowered


class Table(BaseModel):
    """A TOML table. Its keys may be in any letter case; an unknown one is refused."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, cls):
            return table
        if not isinstance(table, dict):
            raise InputError(f"expected a table with keys among {', '.join(cls.model_fields)}.")
        lowered = lower_keys(table)
        require_known("key", lowered, cls.model_fields)
        return lowered
