"""MusicBox's types of reaction, with the rate constants of its solver, MICM. All is in SI."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, FiniteFloat, model_validator
from scipy import constants

from problems.errors import InputError
from problems.readers.musicbox.format import Amount, Entry, Member, Size, Species, Term

#: The parameters that every such problem has. The last is in mol/m3.
T, P, AIR = "temperature", "pressure", "air_density"

#: What the file says of each species in the gas.
Properties = Mapping[str, tuple[Species, Member]]


class Reaction(Entry):
    type: str
    name: str = ""
    phase: str = Field(alias="gas phase")
    reactants: list[Term] = Field([])
    products: list[Term] = Field([])

    @property
    def inputs(self) -> dict[str, tuple[str, ...] | None]:
        """The parameters that tables of conditions give it, and their units; None for any."""
        return {}

    @abstractmethod
    def constant(self, properties: Properties) -> str: ...


class Arrhenius(Reaction):
    A: FiniteFloat = 1.0
    B: FiniteFloat = 0.0
    C: FiniteFloat = 0.0
    D: Size = 300.0
    E: FiniteFloat = 0.0
    Ea: FiniteFloat = 0.0

    def constant(self, properties: Properties) -> str:
        if self.C and self.Ea:
            raise InputError("give C or Ea, not both.")
        law = _arrhenius(self.A, self.B, self.C or -self.Ea / constants.k, self.D)
        return f"{law} * (1 + {self.E!r} * {P})" if self.E else law


class Troe(Reaction):
    k0_A: Size = 1.0
    k0_B: FiniteFloat = 0.0
    k0_C: FiniteFloat = 0.0
    kinf_A: Size = 1.0
    kinf_B: FiniteFloat = 0.0
    kinf_C: FiniteFloat = 0.0
    Fc: Size = 0.6
    N: FiniteFloat = 1.0

    def constant(self, properties: Properties) -> str:
        low = f"{_arrhenius(self.k0_A, self.k0_B, self.k0_C)} * {AIR}"
        of_ratio = self.k0_A / self.kinf_A, self.k0_B - self.kinf_B, self.k0_C - self.kinf_C
        ratio = f"{_arrhenius(*of_ratio)} * {AIR}"
        return f"{low} / (1 + {ratio}) * {self.Fc!r}^(1 / (1 + log10({ratio})^2 / {self.N!r}))"


class UserDefined(Reaction):
    """Its constant is an input."""

    prefix: ClassVar[str] = "USER"
    units: ClassVar[tuple[str, ...] | None] = None

    factor: FiniteFloat = Field(1.0, alias="scaling factor")

    @property
    def inputs(self) -> dict[str, tuple[str, ...] | None]:
        return {as_name(f"{self.prefix}.{self.name}"): self.units}

    def constant(self, properties: Properties) -> str:
        (name,) = self.inputs
        return f"[{name}]" if self.factor == 1 else f"{self.factor!r} * [{name}]"


class Photolysis(UserDefined):
    prefix, units = "PHOTO", ("s-1",)


class Loss(UserDefined):
    prefix, units = "LOSS", ("s-1",)


class Emission(UserDefined):
    # NCAR's own example heads them s-1.
    prefix, units = "EMIS", ("mol m-3 s-1", "s-1")

    @model_validator(mode="after")
    def _has_no_reactants(self) -> Self:
        if self.reactants:
            raise InputError("an emission has no reactants; remove them.")
        return self


class Surface(Reaction):
    """Uptake by particles, in series: diffusion to them, and collisions that react."""

    passed_over = ("condensed phase",)

    reactants: list[Term] = Field(alias="gas-phase species")
    products: list[Term] = Field([], alias="gas-phase products")
    probability: Amount = Field(1.0, alias="reaction probability", le=1)

    @model_validator(mode="before")
    @classmethod
    def _has_one_reactant(cls, entry: dict[str, Any]) -> dict[str, Any]:
        key = "gas-phase species"
        return entry | {key: [{"name": entry[key]}]} if key in entry else entry

    @property
    def inputs(self) -> dict[str, tuple[str, ...] | None]:
        units = {"effective radius": "m", "particle number concentration": "# m-3"}
        return {as_name(f"SURF.{self.name}.{what}"): (unit,) for what, unit in units.items()}

    def constant(self, properties: Properties) -> str:
        species, member = properties[self.reactants[0].name]
        if not (species.weight and member.diffusion):
            raise InputError(
                f"{species.name} needs a molecular weight, and in its phase a diffusion "
                "coefficient; add them."
            )
        radius, count = (f"[{name}]" for name in self.inputs)
        speed = f"sqrt(8 * {constants.R!r} * {T} / (pi * {species.weight!r}))"
        uptake = f"{self.probability!r} * {speed}"
        diffusion = f"{uptake} * {radius} / {member.diffusion!r}"
        return f"4 * pi * {radius}^2 * {count} * {uptake} / (4 + {diffusion})"


TYPES: dict[str, type[Reaction]] = {
    "ARRHENIUS": Arrhenius,
    "TROE": Troe,
    "PHOTOLYSIS": Photolysis,
    "EMISSION": Emission,
    "FIRST_ORDER_LOSS": Loss,
    "SURFACE": Surface,
    "USER_DEFINED": UserDefined,
}


def read_reaction(entry: dict[str, Any]) -> Reaction:
    if (kind := str(entry.get("type"))) not in TYPES:
        raise InputError(
            f"the type {kind:.60} is not supported, but {', '.join(TYPES)} are. Write it as a "
            "reaction in a problem file."
        )
    return TYPES[kind].model_validate(entry)


def as_name(text: str) -> str:
    """In a formula, square brackets enclose a name."""
    return text.replace("[", "(").replace("]", ")").strip()


def _arrhenius(a: float, b: float, c: float, d: float = 300.0) -> str:
    factors = [repr(a), f"({T} / {d!r})^{b!r}" if b else "", f"exp({c!r} / {T})" if c else ""]
    return " * ".join(filter(None, factors))
