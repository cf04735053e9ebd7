"""Rate laws for a mixture of colliders: third-body efficiencies, and Burke's mixture rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

from problems.errors import import_extra
from problems.kinetics.gas.arrays import adding, column, indices, matrix
from problems.kinetics.gas.falloff import Lindemann, Sri, Troe, Tsang
from problems.kinetics.gas.phases import SpeciesIndex
from problems.kinetics.gas.pressure_fits import Chebyshev, Plog
from problems.kinetics.gas.rate_law import Arrhenius, RateLaw, State
from problems.kinetics.gas.thermo import GAS_CONSTANT

#: By the name of Cantera's class.
SINGLE_COLLIDER_LAWS: dict[str, type[RateLaw]] = {
    f"{law.__name__}Rate": law for law in (Arrhenius, Lindemann, Troe, Tsang, Sri, Plog, Chebyshev)
}
LINEAR_BURKE = "LinearBurkeRate"


def kind_of(rate: Any) -> str:
    return type(rate).__name__


@dataclass(frozen=True)
class ThirdBodies(RateLaw):
    """Their concentration sets the pressure of a falloff law, and multiplies any other."""

    law: RateLaw
    #: The efficiency of most species, and by how much each species exceeds that.
    usual: Any
    extra: Any

    @classmethod
    def around(cls, law: RateLaw, bodies: Sequence[Any], index: SpeciesIndex) -> Self:
        extra = (
            {k: e - b.default_efficiency for k, e in index.of(b.efficiencies).items()}
            for b in bodies
        )
        return cls(law, column(b.default_efficiency for b in bodies), matrix(extra, index.count))

    def constants(self, xp: Any, state: State) -> Any:
        # All molecules together are P / RT. Summed instead, they would fill the Jacobian.
        molecules = state.pressure / GAS_CONSTANT * state.t.inverse
        bodies = self.usual * molecules + self.extra @ state.concentrations
        if isinstance(self.law, Lindemann):
            pressure = bodies * (GAS_CONSTANT * state.t.value)
            return self.law.constants(xp, state._replace(pressure=pressure))
        return self.law.constants(xp, state) * bodies


@dataclass(frozen=True)
class LinearBurke(RateLaw):
    """The reduced-pressure linear mixture rule (Singal et al. 2024).

    A reaction is a weighted mean of terms: one for each collider with a law of its own, and one
    for all others, which follow the law of the reference collider M.
    """

    #: Each listed collider's species, its efficiency, and which reaction has it. M is listed too,
    #: with an efficiency of 1, so that its species plays no part.
    species: Any
    efficiencies: Arrhenius
    collider_sums: Any
    #: The terms' laws, and the rows that each has.
    laws: list[RateLaw]
    rows: list[Any]
    #: Each term's collider, its reaction, and whether it is M's.
    colliders: Any
    reactions: Any
    is_reference: Any
    #: What each collider adds to a term's weight, or takes from M's.
    takings: Any
    term_sums: Any

    @classmethod
    def among(cls, rates: Sequence[Any], index: SpeciesIndex) -> Self:
        rate_from = import_extra("cantera", "cantera").ReactionRate.from_dict
        pairs = [(r, row) for r, rate in enumerate(rates) for row in rate.input_data["colliders"]]
        owners, listed = [r for r, _ in pairs], [row for _, row in pairs]
        rate_of = {i: rate_from(row) for i, row in enumerate(listed) if "type" in row}
        terms = sorted(rate_of, key=lambda i: kind_of(rate_of[i]))
        kinds = {kind: list(ids) for kind, ids in groupby(terms, lambda i: kind_of(rate_of[i]))}
        is_reference = [row["name"] == "M" for row in listed]
        efficiencies = [row.get("efficiency", {"A": 1, "b": 0, "Ea": 0}) for row in listed]

        def takings(term: int) -> dict[int, float]:
            if not is_reference[term]:
                return {term: 1.0}
            return {i: -1.0 for i in terms if owners[i] == owners[term] and i != term}

        return cls(
            species=indices(0 if row["name"] == "M" else index[row["name"]] for row in listed),
            efficiencies=Arrhenius.of_numbers((e["A"], e["b"], e["Ea"]) for e in efficiencies),
            collider_sums=adding(owners, len(rates)),
            laws=[
                SINGLE_COLLIDER_LAWS[k].of([rate_of[i] for i in ids]) for k, ids in kinds.items()
            ],
            rows=[indices(map(terms.index, ids)) for ids in kinds.values()],
            colliders=indices(terms),
            reactions=indices(owners[i] for i in terms),
            is_reference=column(is_reference[i] for i in terms),
            takings=matrix(map(takings, terms), len(listed)),
            term_sums=adding([owners[i] for i in terms], len(rates)),
        )

    def constants(self, xp: Any, state: State) -> Any:
        volume = GAS_CONSTANT * state.t.value / state.pressure
        fractions = state.concentrations[self.species, :] * volume
        efficiencies = self.efficiencies.constants(xp, state)
        mean = 1 + self.collider_sums @ (fractions * (efficiencies - 1))
        means = mean[self.reactions, :]
        pressures = state.pressure * means / efficiencies[self.colliders, :]
        terms = [
            law.constants(xp, state._replace(pressure=pressures[rows, :]))
            for law, rows in zip(self.laws, self.rows, strict=True)
        ]
        weights = self.is_reference * means + self.takings @ (fractions * efficiencies)
        return self.term_sums @ (xp.concat(terms) * weights) / mean
