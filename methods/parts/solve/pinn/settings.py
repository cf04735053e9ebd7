"""The settings that the PINNs share with their trainer."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from methods.contract import Method
from methods.parts.descent import Schedule
from methods.parts.networks import Hidden


def _weights(value: Any) -> Any:
    """On the command line they are written `A:10;C:100`."""
    if not isinstance(value, str):
        return value
    pairs = [pair.rpartition(":") for pair in value.split(";") if value != "none"]
    return {name.strip(): weight for name, _, weight in pairs}


class PinnSettings(Method):
    #: The defaults that `optimiser=adam` brings, so that it does its best too.
    with_adam: ClassVar[dict[str, Any]] = {"steps": 10_000, "learning_rate": 8e-3, "beta1": 0.9}

    hidden: Hidden = "64x3"
    optimiser: Literal["soap", "adam"] = "soap"
    steps: PositiveInt = 3500
    points: Annotated[int, Field(ge=2, le=1_000_000)] = 2500
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-2
    schedule: Schedule = "cosine"
    formulation: Literal["stretched", "authors"] = "stretched"
    spacing: Literal["stretched", "logarithmic", "linear"] = "stretched"
    precondition: bool = False
    #: With `precondition`: evaluate the kinetics where the fast directions have settled.
    settle: bool = True
    learned_slope: bool = False
    beta1: Annotated[float, Field(ge=0, lt=1)] = 0.95
    weight_decay: NonNegativeFloat = 0.0
    loss_scale: PositiveFloat = 1.0
    species_weights: Annotated[dict[str, PositiveFloat], BeforeValidator(_weights)] = Field({})

    @model_validator(mode="before")
    @classmethod
    def _with_adams_own_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.with_adam | given if given.get("optimiser") == "adam" else given
