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
    points: Annotated[int, Field(ge=6, le=2000)] = 24
    #: Of the optimiser: in all, and at most in one window.
    steps: PositiveInt = 50_000
    window_steps: Annotated[int, Field(ge=4)] = 10
    #: The most steps times the square of a window's weights, which ends a large problem sooner.
    max_work: PositiveFloat = 2e10
    #: Levenberg-Marquardt's first damping, per squared residual.
    damping: PositiveFloat = 10.0
    #: Whether its output weights follow the hidden ones, or take plain steps beside them.
    project: bool = True
    learning_rate: PositiveFloat = 3e-2
    #: Without hints, a species that starts at zero counts as having reached this share of the
    #: size that its problem suggests.
    trace: PositiveFloat = 1e-9
    #: Whether a run that cannot reach the end is scored, with its last state held from there on.
    hold: bool = False

    # The switches that tell the causes apart.
    windows: bool = True
    optimiser: Literal["lm", "adam"] = "lm"
    precondition: bool = True
    qss: str = "none"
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
