"""An entry of `events` in a problem file."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from problems.errors import InputError
from problems.schema.values import Expression, Table

MAX_EVENTS, MAX_EVENT_TIMES = 1_000, 10_000


class EventEntry(Table):
    #: One time or a list, of numbers or expressions of constants. Any outside the span do nothing.
    at: Annotated[
        list[Expression],
        BeforeValidator(lambda times: times if isinstance(times, list) else [times]),
        Field(max_length=MAX_EVENT_TIMES),
    ] = []
    #: In place of `at`: an expression that turns positive. For two conditions at once, take their
    #: `min`; for either, their `max`.
    when: str | None = None
    #: New values of species or numeric parameters, from the state before. In a gas, only `T`.
    set: dict[str, Expression] = Field(min_length=1)
    #: Whether it fires at the start, if the trigger is positive there.
    also_at_start: bool = False
    #: Whether it takes its values from the state before any event of that moment.
    values_when_triggered: bool = False
    #: If false, it lapses when an earlier event of that moment ends its trigger.
    persistent: bool = True

    @model_validator(mode="after")
    def _one_cause(self) -> Self:
        if bool(self.at) == (self.when is not None):
            raise InputError("give either at (its times) or when (a trigger).")
        if self.when and any(sign in self.when for sign in "<>=") and "[" not in self.when:
            raise InputError("when: write what turns positive, as in 'T - 400' for T > 400.")
        return self
