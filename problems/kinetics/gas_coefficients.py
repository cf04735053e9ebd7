"""A Cantera mechanism as arrays of coefficients. Cantera does all the parsing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from problems.errors import InputError, import_extra
from problems.schema.gas import Gas

#: Reactions are sorted into these groups, so that each group is a slice.
GROUPS = {"Arrhenius": 0, "three-body-Arrhenius": 1, "falloff-Lindemann": 2, "falloff-Troe": 2}


@dataclass(frozen=True)
class Coefficients:
    """In SI units with kmol. Species or reactions run down the rows."""

    weights: Any
    #: cp/R of each species, then h/RT, then g/RT + log(R T / reference pressure), by the powers of
    #: T in `gas_rates`: up to the middle temperature, and above it.
    middle_temperatures: Any
    cold: Any
    hot: Any
    #: k = factor * exp(exponents @ [log T, 1/T]).
    factors: Any
    exponents: Any
    #: The same for the falloff reactions' low-pressure over their high-pressure constant.
    falloff_factors: Any
    falloff_exponents: Any
    #: a, 1/T3, 1/T1, T2, and whether there is a T2. Lindemann's form is Troe's with all zero.
    troe: Any
    #: A one for each reaction that has no third body. For the others, the efficiency of most
    #: species, and by how much each species exceeds that.
    plain: Any
    usual_efficiencies: Any
    extra_efficiencies: Any
    is_reversible: Any
    #: The net stoichiometry, and the same with zeros for the irreversible reactions.
    changes: Any
    reversible_changes: Any
    #: Rows of the table [concentrations, 1, fractional powers] whose product gives a rate.
    forward_rows: Any
    reverse_rows: Any
    powered_species: Any
    powers: Any
    #: Each reaction's position in the file.
    positions: Any


@contextmanager
def cantera_errors() -> Iterator[Any]:
    """Yields the module, and turns its framed messages into ours."""
    cantera = import_extra("cantera", "cantera")
    try:
        yield cantera
    except (cantera.CanteraError, ValueError, KeyError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"Cantera says: {plain_message(error)}") from None


def plain_message(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if "thrown by" not in line]
    return " ".join(line for line in lines if line[:1] not in "*|>^")[:400]


def shipped_file(name: str) -> Path | None:
    folders = [Path(folder) for folder in import_extra("cantera", "cantera").get_data_directories()]
    return next((f / name for f in folders if f.is_absolute() and (f / name).is_file()), None)


def open_gas(gas: Gas) -> Any:
    """A Cantera Solution of the caller's own."""
    with cantera_errors() as cantera:
        if gas.yaml:
            return cantera.Solution(yaml=gas.yaml, transport_model=None)
        if not (path := shipped_file(gas.mechanism)):
            raise InputError(f"mechanism: there is no '{gas.mechanism}' here or among Cantera's.")
        return cantera.Solution(path, gas.phase, transport_model=None)


@cache
def coefficients(gas: Gas) -> tuple[list[str], Coefficients]:
    """With the species' names."""
    solution, constant = open_gas(gas), import_extra("cantera", "cantera").gas_constant
    _refuse_other_types(solution)
    names, listed = solution.species_names, solution.reactions()
    positions = np.argsort([GROUPS[reaction.reaction_type] for reaction in listed], kind="stable")
    reactions = [listed[position] for position in positions]
    falloffs = [r.rate for r in reactions if GROUPS[r.reaction_type] == 2]

    def arrhenius(rates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        rows = [
            (r.pre_exponential_factor, r.temperature_exponent, -r.activation_energy / constant)
            for r in rates
        ]
        table = np.reshape(rows, (-1, 3))
        return table[:, :1], table[:, 1:]

    factors, exponents = arrhenius([getattr(r.rate, "high_rate", r.rate) for r in reactions])
    (low, low_exponents), (high, high_exponents) = (
        arrhenius([getattr(rate, side) for rate in falloffs]) for side in ("low_rate", "high_rate")
    )
    bodies = [r.third_body for r in reactions if GROUPS[r.reaction_type]]
    efficiencies = [
        [b.efficiencies.get(name, b.default_efficiency) for name in names] for b in bodies
    ]
    usual = np.reshape([body.default_efficiency for body in bodies], (-1, 1))
    changes = (solution.product_stoich_coeffs - solution.reactant_stoich_coeffs)[:, positions]
    is_reversible = np.array([[float(reaction.reversible)] for reaction in reactions])

    powered: dict[tuple[int, float], int] = {}
    index = {name: position for position, name in enumerate(names)}
    forward = _rows([r.reactants | r.orders for r in reactions], index, powered)
    reverse = _rows([r.products if r.reversible else {} for r in reactions], index, powered)
    nasa = np.array([species.thermo.coeffs for species in solution.species()])
    shift = np.log(constant / solution.reference_pressure)
    return names, Coefficients(
        weights=solution.molecular_weights[:, None],
        middle_temperatures=np.tile(nasa[:, :1], (3, 1)),
        cold=_thermo(nasa[:, 8:], shift),
        hot=_thermo(nasa[:, 1:8], shift),
        factors=factors,
        exponents=exponents,
        falloff_factors=np.divide(low, high, out=np.zeros_like(low), where=high != 0),
        falloff_exponents=low_exponents - high_exponents,
        troe=np.reshape([_troe(rate.falloff_coeffs) for rate in falloffs], (-1, 5)).T[:, :, None],
        plain=np.ones((len(reactions) - len(bodies), 1)),
        usual_efficiencies=usual,
        extra_efficiencies=np.reshape(efficiencies, (-1, len(names))) - usual,
        is_reversible=is_reversible,
        changes=changes,
        reversible_changes=changes.T * is_reversible,
        forward_rows=forward,
        reverse_rows=reverse,
        powered_species=np.array([species for species, _ in powered], np.int64),
        powers=np.array([power for _, power in powered], float)[:, None],
        positions=positions,
    )


def _refuse_other_types(solution: Any) -> None:
    if solution.thermo_model != "ideal-gas" or not solution.n_reactions:
        raise InputError(
            f"the phase '{solution.name}' is {solution.thermo_model} with {solution.n_reactions} "
            "reactions; name an ideal-gas phase with reactions, by the key phase."
        )
    for species in solution.species():
        if (model := species.thermo.input_data["model"]) != "NASA7":
            raise InputError(f"{species.name} has {model} data, and only NASA7 is supported.")
    for position, reaction in enumerate(solution.reactions(), 1):
        if reaction.reaction_type not in GROUPS:
            raise InputError(
                f"reaction {position} ({reaction.equation}) is of type {reaction.reaction_type}, "
                f"and only {', '.join(GROUPS)} are supported."
            )


def _rows(
    orders: Sequence[dict[str, float]], index: dict[str, int], powered: dict[tuple[int, float], int]
) -> np.ndarray:
    """Adds the fractional powers that it needs to `powered`."""
    one, lists = len(index), []
    for own in orders:
        rows = []
        for name, order in own.items():
            if order in (0, 1, 2, 3):
                rows += [index[name]] * int(order)
            else:
                rows.append(powered.setdefault((index[name], order), one + 1 + len(powered)))
        lists.append(rows)
    width = max(1, *map(len, lists))
    return np.array([rows + [one] * (width - len(rows)) for rows in lists], np.int64).T.copy()


def _thermo(a: np.ndarray, shift: float) -> np.ndarray:
    """Coefficients of 1, T, T^2, T^3, T^4, 1/T and log T."""
    zero = np.zeros(len(a))
    heat_capacity = np.column_stack([a[:, :5], zero, zero])
    enthalpy = np.column_stack([a[:, :5] / [1, 2, 3, 4, 5], a[:, 5], zero])
    entropy = np.column_stack([a[:, 6] - shift, a[:, 1:5] / [1, 2, 3, 4], zero, a[:, 0] - 1])
    return np.vstack([heat_capacity, enthalpy, enthalpy - entropy])


def _troe(listed: np.ndarray) -> list[float]:
    if len(listed) == 0:
        return [0.0] * 5
    a, t3, t1, t2 = [*listed, 0.0][:4]
    return [a, *(1 / t if t else 1000.0 for t in (t3, t1)), t2, float(t2 != 0)]  # as Cantera does
