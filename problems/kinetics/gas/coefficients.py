"""A Cantera mechanism as arrays of coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from problems.errors import InputError
from problems.kinetics.gas.arrays import column, indices, matrix
from problems.kinetics.gas.colliders import (
    LINEAR_BURKE,
    SINGLE_COLLIDER_LAWS,
    LinearBurke,
    ThirdBodies,
    kind_of,
)
from problems.kinetics.gas.falloff import Lindemann
from problems.kinetics.gas.phases import SpeciesIndex, open_gas
from problems.kinetics.gas.rate_law import RateLaw
from problems.kinetics.gas.thermo import MODELS, Thermo, model_of
from problems.schema.gas import Gas


@dataclass(frozen=True)
class Coefficients:
    species: tuple[str, ...]
    thermo: Thermo
    #: The mass of each element in a unit mass of each species.
    element_names: tuple[str, ...]
    elements: Any
    #: The reactions are sorted by their law. `positions` has each one's place in the file.
    laws: list[RateLaw]
    positions: Any
    is_reversible: Any
    #: The net stoichiometry, and its transpose with zeros for the irreversible reactions.
    changes: Any
    reversible_changes: Any
    #: Rows of the table [concentrations, 1, fractional powers] whose product gives a rate.
    forward_rows: Any
    reverse_rows: Any
    powered_species: Any
    powers: Any
    #: For CasADi: one per species, not per reaction. In a very cold gas their products overflow.
    has_few_exponentials: bool = False


class UnsupportedError(InputError):
    """Of the entry that holds these `words` in the file; with none, of the whole phase."""

    def __init__(self, message: str, *words: str) -> None:
        super().__init__(message)
        self.words = words


@cache
def coefficients(gas: Gas) -> Coefficients:
    solution = open_gas(gas)
    require_supported(solution)
    names, listed = solution.species_names, solution.reactions()
    index = SpeciesIndex(names)
    positions = sorted(range(len(listed)), key=lambda position: _group(listed[position]))
    reactions = [listed[position] for position in positions]

    def counts(side: str) -> Any:
        return matrix((index.of(getattr(r, side)) for r in reactions), len(names))

    changes, is_reversible = (
        counts("products") - counts("reactants"),
        column(reaction.reversible for reaction in reactions),
    )
    reversible_changes = (changes * is_reversible).tocsr()
    reversible_changes.eliminate_zeros()
    powered: dict[tuple[int, float], int] = {}
    forward = _rows([r.reactants | r.orders for r in reactions], index, powered)
    reverse = _rows([r.products if r.reversible else {} for r in reactions], index, powered)
    atoms = [[solution.n_atoms(k, e) for k in range(len(names))] for e in solution.element_names]
    return Coefficients(
        species=tuple(names),
        thermo=Thermo.of(solution, gas.is_constant_volume),
        element_names=tuple(solution.element_names),
        elements=atoms * column(solution.atomic_weights) / solution.molecular_weights,
        laws=list(_laws(reactions, index)),
        positions=indices(positions),
        is_reversible=is_reversible,
        changes=changes.T.tocsr(),
        reversible_changes=reversible_changes,
        forward_rows=forward,
        reverse_rows=reverse,
        powered_species=indices(species for species, _ in powered),
        powers=column(power for _, power in powered),
    )


def require_supported(solution: Any) -> None:
    if solution.thermo_model != "ideal-gas" or not solution.n_reactions:
        raise UnsupportedError(
            f"the phase '{solution.name}' is {solution.thermo_model} with {solution.n_reactions} "
            "reactions; name an ideal-gas phase with reactions, by the key phase."
        )
    for species in solution.species():
        if (model := model_of(species)) not in MODELS:
            fault = f"{species.name} has {model} data, and only {', '.join(MODELS)} are supported."
            raise UnsupportedError(fault, species.name, model)
    for position, reaction in enumerate(solution.reactions()):
        if kind_of(reaction.rate) not in (*SINGLE_COLLIDER_LAWS, LINEAR_BURKE):
            fault = (
                f"reaction {position + 1} ({reaction.equation}) is of type "
                f"{reaction.reaction_type}, which is not supported."
            )
            raise UnsupportedError(
                fault, reaction.rate.type, *reaction.reactants, *reaction.products
            )
        # Cantera would count such a species twice in the unit of the rate constant.
        reactants = {solution.species_index(name): name for name in reaction.reactants}
        for name in reaction.orders.keys() - reaction.reactants.keys():
            if spelling := reactants.get(solution.species_index(name)):
                fault = f"an order of {reaction.equation} is for {name}; spell it {spelling}."
                raise UnsupportedError(fault, *reaction.reactants, *reaction.products)


def _group(reaction: Any) -> tuple[str, bool]:
    """Its law, and whether a third body multiplies it."""
    return kind_of(reaction.rate), bool(reaction.third_body and reaction.third_body.mass_action)


def _laws(reactions: Sequence[Any], index: SpeciesIndex) -> Iterator[RateLaw]:
    for (kind, has_third_body), group in groupby(reactions, _group):
        rates, bodies = zip(*((r.rate, r.third_body) for r in group), strict=True)
        law = (
            LinearBurke.among(rates, index)
            if kind == LINEAR_BURKE
            else SINGLE_COLLIDER_LAWS[kind].of(rates)
        )
        needs_bodies = has_third_body or isinstance(law, Lindemann)
        yield ThirdBodies.around(law, bodies, index) if needs_bodies else law


def _rows(
    orders: Sequence[dict[str, float]], index: SpeciesIndex, powered: dict[tuple[int, float], int]
) -> np.ndarray:
    """Adds the fractional powers that it needs to `powered`."""
    one, lists = index.count, []
    for by_species in orders:
        rows = []
        for name, order in by_species.items():
            if order in (0, 1, 2, 3):
                rows += [index[name]] * int(order)
            else:
                rows.append(powered.setdefault((index[name], order), one + 1 + len(powered)))
        lists.append(rows)
    width = max(1, *map(len, lists))
    return np.array([rows + [one] * (width - len(rows)) for rows in lists], np.int64).T.copy()
