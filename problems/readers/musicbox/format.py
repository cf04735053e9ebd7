"""The keys of a MusicBox file, in version 1 of its mechanisms. Any other key is refused."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from problems.errors import InputError, require_known
from problems.schema.definition import MAX_REACTIONS, MAX_SPECIES
from problems.schema.values import Name

Size = Annotated[FiniteFloat, Field(gt=0)]
Amount = Annotated[FiniteFloat, Field(ge=0)]


class Entry(BaseModel):
    """A key that starts with __ is a comment."""

    #: Keys that have no bearing on the solution.
    passed_over: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        known = [field.alias or name for name, field in cls.model_fields.items()]
        keys = (key for key in entry if not key.startswith("__"))
        require_known("key", keys, [*known, *cls.passed_over])
        return entry


class Species(Entry):
    passed_over = ("absolute tolerance", "density [kg m-3]")

    name: Name
    weight: Amount = Field(0.0, alias="molecular weight [kg mol-1]")
    is_third_body: bool = Field(False, alias="is third body")
    concentration: Amount | None = Field(None, alias="constant concentration [mol m-3]")
    mixing_ratio: Amount | None = Field(None, alias="constant mixing ratio [mol mol-1]")

    @model_validator(mode="after")
    def _is_held_in_one_way(self) -> Self:
        ways = self.is_third_body, self.concentration is not None, self.mixing_ratio is not None
        if sum(ways) > 1:
            raise InputError(f"{self.name} is held constant in two ways; keep one.")
        return self


class Member(Entry):
    passed_over = ("density [kg m-3]",)

    name: Name
    diffusion: Amount = Field(0.0, alias="diffusion coefficient [m2 s-1]")

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_name(cls, entry: Any) -> Any:
        return {"name": entry} if isinstance(entry, str) else entry


class Phase(Entry):
    name: str
    species: list[Member] = Field(max_length=MAX_SPECIES)


class Term(Entry):
    name: str = Field(alias="species name")
    coefficient: FiniteFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _has_two_spellings(cls, entry: Any) -> Any:
        if not isinstance(entry, dict) or "species name" in entry:
            return entry
        return {"species name" if key == "name" else key: value for key, value in entry.items()}


class Mechanism(Entry):
    version: str
    name: str = ""
    species: list[Species]
    phases: list[Phase] = Field(min_length=1)
    #: Each is checked by its type.
    reactions: list[dict[str, Any]] = Field(max_length=MAX_REACTIONS)

    @model_validator(mode="after")
    def _is_of_version_1(self) -> Self:
        if not self.version.startswith("1."):
            raise InputError(f"version {self.version:.20} is not supported, but version 1 is.")
        return self


class Block(Entry):
    headers: list[str]
    rows: list[list[FiniteFloat | None]]


class Tables(Entry):
    filepaths: list[str] = Field([], max_length=1000)
    data: list[Block] = []


class Box(Entry):
    options: dict[str, Any] = Field({}, alias="box model options")
    conditions: Tables = Tables()
    mechanism: Mechanism
