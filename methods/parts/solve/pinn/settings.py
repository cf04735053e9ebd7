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
    #: `adam` brings its own defaults: `steps=10000`, `learning_rate=8e-3` and `beta1=0.9`.
    optimiser: Literal["soap", "adam"] = "soap"
    steps: PositiveInt = 3500
    #: The collocation points in all, from which each batch is drawn.
    points: Annotated[int, Field(ge=2, le=1_000_000)] = 2500
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-2
    #: How the learning rate changes over the training.
    schedule: Schedule = "cosine"
    #: `authors` is the network and the loss of the Stiff-PINN authors' scripts.
    formulation: Literal["stretched", "authors"] = "stretched"
    #: How the collocation points are spread over time.
    spacing: Literal["stretched", "logarithmic", "linear"] = "stretched"
    #: Whether the residual is preconditioned by the Jacobian.
    precondition: bool = False
    #: With `precondition`: evaluate the kinetics where the fast directions have settled.
    settle: bool = True
    #: Whether each layer's activation has a slope that is learned.
    learned_slope: bool = False
    #: The optimiser's momentum.
    beta1: Annotated[float, Field(ge=0, lt=1)] = 0.95
    #: The optimiser's weight decay.
    weight_decay: NonNegativeFloat = 0.0
    #: A factor on the loss.
    loss_scale: PositiveFloat = 1.0
    #: Factors on single species' losses, as in `A:10;C:100`.
    species_weights: Annotated[dict[str, PositiveFloat], BeforeValidator(_weights)] = Field({})

    @model_validator(mode="before")
    @classmethod
    def _with_adams_own_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.with_adam | given if given.get("optimiser") == "adam" else given
