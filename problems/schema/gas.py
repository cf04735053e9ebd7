"""The [cantera] table of a problem file."""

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
    #: A YAML or Chemkin file beside the problem file, or one that ships with Cantera, such as
    #: `example_data/n-hexane-NUIG-2015.yaml`.
    mechanism: str
    #: The phase of a YAML file. By default its first.
    phase: str = ""
    #: What the adiabatic reactor holds constant.
    reactor: ReactorKind = "constant-pressure"
    #: Filled in by the reader: the whole mechanism, unless it ships with Cantera.
    yaml: str = ""
    #: Filled in by the reader: the reactions, from 0, that are Chemkin's REV of the one before.
    reverses: tuple[int, ...] = ()

    @property
    def is_constant_volume(self) -> bool:
        return self.reactor == "constant-volume"


class GasAndConditions(Gas):
    #: A Chemkin mechanism's file of thermodynamic data, if they stand apart.
    thermo: str = ""
    #: Its file of transport data, for a flame. Name the mechanism itself if they are part of it.
    transport: str = ""
    #: At the start, in K.
    temperature: Positive
    #: At the start, in Pa.
    pressure: Positive
    #: The mixture, as in `"H2:2, O2:1"` or as a table, in place of the next three keys.
    mole_fractions: Mixture | None = None
    #: A mixture by moles.
    fuel: Mixture | None = None
    #: A mixture by moles.
    oxidizer: Mixture | None = None
    #: The equivalence ratio.
    phi: Positive | None = None

    @model_validator(mode="after")
    def _one_way_to_mix(self) -> Self:
        given = [value is not None for value in (self.fuel, self.oxidizer, self.phi)]
        if any(given) if self.mole_fractions else not all(given):
            raise InputError("give either mole_fractions, or fuel, oxidizer and phi.")
        return self
