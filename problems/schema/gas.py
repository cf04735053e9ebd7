"""The [cantera] table of a problem file. docs/gases.md describes each key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from problems.errors import InputError
from problems.schema.values import Number, Positive, Table

#: As in "H2:2, O2:1", or a table.
Mixture = str | dict[str, Annotated[Number, Field(ge=0)]]


def _hyphenated(value: Any) -> Any:
    return re.sub(r"[\s_]+", "-", value.strip().lower()) if isinstance(value, str) else value


ReactorKind = Annotated[
    Literal["constant-pressure", "constant-volume"], BeforeValidator(_hyphenated)
]


class Gas(Table):
    mechanism: str
    phase: str = ""
    reactor: ReactorKind = "constant-pressure"
    #: The whole mechanism, unless it is one that ships with Cantera.
    yaml: str = ""
    #: Its reactions, from 0, that are the way back of the one before: Chemkin's REV.
    reverses: tuple[int, ...] = ()

    @property
    def is_constant_volume(self) -> bool:
        return self.reactor == "constant-volume"


class GasAndConditions(Gas):
    thermo: str = ""
    transport: str = ""
    temperature: Positive
    pressure: Positive
    mole_fractions: Mixture | None = None
    fuel: Mixture | None = None
    oxidizer: Mixture | None = None
    phi: Positive | None = None

    @model_validator(mode="after")
    def _one_way_to_mix(self) -> Self:
        given = [value is not None for value in (self.fuel, self.oxidizer, self.phi)]
        if any(given) if self.mole_fractions else not all(given):
            raise InputError("give either mole_fractions, or fuel, oxidizer and phi.")
        return self
