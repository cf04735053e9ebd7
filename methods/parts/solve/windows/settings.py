"""The settings that `marching-pinn` and `collocation` share with their parts."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, TypeAdapter, model_validator

from methods.parts.tolerance import WithTolerance

#: The defaults that go with a switch, so that each side of it does its best. Later ones win.
WITHOUT_PRECONDITIONER = {"rtol": 1e-5}
WITH_ADAM = {
    "rtol": 1e-2,
    "window_steps": 300,
    "steepness": 2.0,
    "floor": 1e-2,
    "trace": 1e-5,
    "points": 12,
}
WITHOUT_WINDOWS = {
    "hidden": "16x2",
    "points": 64,
    "steepness": 3.0,
    "project": False,
    "steps": 1000,
}
ADAM_WITHOUT_WINDOWS = {"steps": 20_000, "learning_rate": 1e-2}


class MarchingSettings(WithTolerance):
    #: The Chebyshev points of a window.
    points: Annotated[int, Field(ge=6, le=2000)] = 24
    #: The most steps of the optimiser in all.
    steps: PositiveInt = 50_000
    #: The most in one window. The next window is wider if this one took less than half.
    window_steps: Annotated[int, Field(ge=4)] = 10
    #: The most steps times the square of a window's weights, which ends a large problem sooner.
    max_work: PositiveFloat = 2e10
    #: Levenberg-Marquardt's first damping, per squared residual.
    damping: PositiveFloat = 10.0
    #: Whether the output weights follow the hidden ones, or take plain steps beside them.
    project: bool = True
    #: Adam's learning rate.
    learning_rate: PositiveFloat = 3e-2
    #: Without hints, a species that starts at zero counts as having reached this share of the
    #: size that its problem suggests.
    trace: PositiveFloat = 1e-9
    #: Whether a run that cannot reach the end is scored, with its last state held from there on.
    hold: bool = False

    # The switches that tell the causes apart.
    #: If false, one network spans each stretch between switches in time, however well it fits. It
    #: brings `hidden=16x2`, `points=64`, `steepness=3`, `project=false` and `steps=1000`, or with
    #: Adam `steps=20000` and `learning_rate=1e-2`.
    windows: bool = True
    #: Levenberg-Marquardt, or Adam with the Huber loss of the other PINNs. Adam brings `rtol=1e-2`,
    #: `floor=1e-2`, `trace=1e-5`, `points=12`, `steepness=2` and `window_steps=300`.
    optimiser: Literal["lm", "adam"] = "lm"
    #: Whether the residual is preconditioned. False brings `rtol=1e-5`.
    precondition: bool = True
    #: The QSS species, as for `stiff-pinn`.
    qss: str = "none"
    #: Whether peaks and typical sizes come from the hints.
    hints: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_the_switches_own_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        def is_off(name: str) -> bool:
            with suppress(ValueError):  # the field's own check reports it, by name
                return not TypeAdapter(bool).validate_python(given.get(name, True))
            return False

        defaults: dict[str, Any] = {}
        if is_off("precondition"):
            defaults |= WITHOUT_PRECONDITIONER
        if has_adam := given.get("optimiser") == "adam":
            defaults |= WITH_ADAM
        if is_off("windows"):
            defaults |= WITHOUT_WINDOWS | (ADAM_WITHOUT_WINDOWS if has_adam else {})
        return {name: defaults[name] for name in defaults if name in cls.model_fields} | given
