"""A submission's folder. CONTRIBUTING.md describes it."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from problems.errors import InputError, located, require_known
from problems.problem import catalog_names
from problems.readers.toml import read_table
from problems.schema.values import Name, Positive, Table

DESCRIPTION = "submission.toml"
MOST_FILES = 200


def _in_the_catalog(name: str) -> str:
    require_known("problem", [name := name.lower()], catalog_names())
    return name


CatalogName = Annotated[str, AfterValidator(_in_the_catalog)]


class Predictions(Table):
    problem: CatalogName
    track: str | None = None
    file: str
    seed: Annotated[int, Field(ge=0, le=10**9)] = 0
    #: For training and prediction, by the authors' own clock.
    seconds: Positive | None = None


class Submission(Table):
    description: Annotated[str, Field(min_length=1, max_length=2000)]
    authors: Name
    plugin: str = ""
    #: Those that the plug-in runs on. None means all of its track.
    problems: list[CatalogName] = Field([])
    predictions: list[Predictions] = Field([], max_length=MOST_FILES)
    #: On which the authors took their `seconds`.
    hardware: Name | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.plugin) == bool(self.predictions):
            raise InputError("give either plugin or [[predictions]].")
        if self.problems and not self.plugin:
            raise InputError("problems belongs with plugin; each [[predictions]] names its own.")
        if any(entry.seconds for entry in self.predictions) and not self.hardware:
            raise InputError("seconds mean little without hardware; add that.")
        return self

    @classmethod
    def read(cls, folder: Path) -> Self:
        """All of its files are inside the folder, so that a review of that sees them."""
        if not (folder / DESCRIPTION).is_file():
            raise InputError(f"{folder} has no {DESCRIPTION}; name the folder of a submission.")
        with located(folder / DESCRIPTION):
            found = cls.model_validate(read_table(folder / DESCRIPTION))
            for name in filter(None, [found.plugin, *(entry.file for entry in found.predictions)]):
                path = (folder / name).resolve()
                if not (path.is_file() and path.is_relative_to(folder.resolve())):
                    raise InputError(f"there is no file '{name}' inside its folder; put it there.")
        return found
