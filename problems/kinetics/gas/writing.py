"""A mechanism in Cantera's YAML: whole, or with only some of its species."""

import io
import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from problems.errors import import_extra
from problems.kinetics.gas.phases import open_gas
from problems.schema.gas import Gas


def species_by_reaction(gas: Gas) -> list[frozenset[str]]:
    """Those without which it cannot happen. A third body counts if it is a single species."""
    solution = open_gas(gas)

    def needed(reaction: Any) -> frozenset[str]:
        names = {*reaction.reactants, *reaction.products, *reaction.orders}
        names |= {reaction.third_body_name or "M"} - {"M"}
        return frozenset(solution.species(name).name for name in names)

    return list(map(needed, solution.reactions()))


def skeleton_yaml(gas: Gas, kept: Collection[str]) -> str:
    """With the reactions among the species that are `kept`."""
    solution, yaml = open_gas(gas), import_extra("ruamel.yaml", "cantera").YAML(typ="safe")
    content, kept = yaml.load(written_out(solution)), set(kept)
    gone = {name.lower() for name in solution.species_names if name not in kept}
    listed = zip(content["reactions"], solution.reactions(), species_by_reaction(gas), strict=True)
    left = [(entry, _sides(reaction)) for entry, reaction, needed in listed if needed <= kept]
    alike = Counter(sides for _, sides in left)
    for entry, sides in left:
        if alike[sides] == 1:  # its duplicate had a third body that is gone
            entry.pop("duplicate", None)
        if efficiencies := entry.pop("efficiencies", None):
            remaining = {n: value for n, value in efficiencies.items() if n.lower() not in gone}
            entry |= {"efficiencies": remaining} if remaining else {}
        if colliders := entry.get("colliders"):
            entry["colliders"] = [one for one in colliders if one["name"].lower() not in gone]
    content["reactions"] = [entry for entry, _ in left]
    content["species"] = species = [one for one in content["species"] if one["name"] in kept]
    (phase,) = content["phases"]
    phase["species"] = [one["name"] for one in species]
    del phase["state"]
    if all("transport" in one for one in species):
        phase["transport"] = "mixture-averaged"
    yaml.sort_base_mapping_type_on_output = False
    yaml.dump(content, text := io.StringIO())
    return text.getvalue()


def _sides(reaction: Any) -> frozenset[frozenset[str]]:
    return frozenset(map(frozenset, (reaction.reactants, reaction.products)))


def written_out(solution: Any) -> str:
    """Cantera's writer rounds stoichiometry to 6 digits, and leaves out a file's own elements."""
    writer = import_extra("cantera", "cantera").YamlWriter()
    writer.precision = 17
    writer.skip_user_defined = True  # notes mean nothing here, and a blank one breaks the writer
    writer.add_solution(solution)
    # The header has the date, which would make every reading another problem.
    _, start, text = writer.to_string().partition("\nphases:\n")
    for reaction in solution.reactions():
        if (exact := _exact_equation(reaction)) != reaction.equation:
            text = text.replace(f": {reaction.equation}\n", f": {exact}\n", 1)
    weights = zip(solution.element_names, solution.atomic_weights.tolist(), strict=True)
    elements = [{"symbol": symbol, "atomic-weight": weight} for symbol, weight in weights]
    return f"elements: {json.dumps(elements)}{start}{text}"


def _exact_equation(reaction: Any) -> str:
    left, arrow, right = re.split("( <?=> )", reaction.equation)

    def exact(side: str, counts: dict[str, float]) -> str:
        for name, count in counts.items():
            if not count.is_integer():
                side = f" {side} ".replace(f" {count:g} {name} ", f" {count!r} {name} ").strip()
        return side

    return exact(left, reaction.reactants) + arrow + exact(right, reaction.products)
