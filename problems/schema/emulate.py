"""The [emulate] table of a problem file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from problems.errors import InputError, located
from problems.schema.values import Conditions, Number, Table

MAX_VARIED = 100
#: The name by which `--param` sets the number of training trajectories.
TRAIN = "emulate.train"


class Range(Table):
    #: `[low, high]`.
    range: tuple[Number, Number]
    #: The scale on which values are spread evenly.
    scale: Literal["linear", "log"] = "linear"

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        low, high = self.range
        if not low < high:
            raise InputError("write [low, high], with the lower value first.")
        if self.scale == "log" and low <= 0:
            raise InputError("a log scale needs positive values; raise the lower one.")
        return self


def _range_from_list(value: Any) -> Any:
    return value if isinstance(value, dict | Range) else {"range": value}


Trajectories = Annotated[int, Field(ge=8, le=100_000)]


class Emulate(Table):
    #: Up to 100 initial values or numeric parameters, each with `[low, high]` or a range table. One
    #: that `--param` sets no longer varies.
    vary: dict[str, Annotated[Range, BeforeValidator(_range_from_list)]] = Field(
        min_length=1, max_length=MAX_VARIED
    )
    #: The number of training trajectories. All sets together may hold 100 million numbers.
    train: Trajectories = 2000
    #: The number of validation trajectories.
    validation: Trajectories = 200
    #: The number of test trajectories. Half as many more lie just outside the range, by up to a
    #: tenth of its width.
    test: Trajectories = 500
    #: The solver's tolerance for the examples: by default 1e-7, or 1e-5 above 30 species. What is
    #: scored against is solved 100 times more tightly.
    rtol: Annotated[Number, Field(ge=1e-10, le=1e-4)] | None = None

    def changed(self, values: Conditions) -> "Emulate | None":
        """A condition that is set stops varying. None if that leaves none."""
        vary = {name: span for name, span in self.vary.items() if name not in values}
        table = dict(self) | {"vary": vary, "train": values.get(TRAIN, self.train)}
        with located("emulate"):
            return Emulate.model_validate(table) if vary else None
