"""A reduced mechanism as a file: Cantera's for a gas, and otherwise a problem file."""

import re
from collections.abc import Collection

from problems.formulas.equations import parse_equation
from problems.kinetics.gas.writing import skeleton_yaml
from problems.readers.toml import to_toml
from problems.schema.definition import Definition, ReactionEntry

GAS_FILE, PROBLEM_FILE = "skeleton.yaml", "skeleton.toml"


def skeleton_file(definition: Definition, kept: Collection[str]) -> tuple[str, str]:
    """Its name and its text."""
    if definition.cantera:
        return GAS_FILE, skeleton_yaml(definition.cantera, kept)
    return PROBLEM_FILE, to_toml(_among(definition, {*kept}))


def _among(definition: Definition, kept: set[str]) -> Definition:
    """A species that a formula or a condition still names stays, with no reaction to change it."""

    def is_left(entry: ReactionEntry) -> bool:
        equation = parse_equation(entry.equation, definition.species)
        return {*equation.reactants, *equation.products} <= kept

    changes = {
        "name": f"{definition.name}-skeleton",
        "reactions": list(filter(is_left, definition.reactions)),
        "tracks": [track for track in definition.tracks if track != "learn"],
        "learn": None,
        "qss": [name for name in definition.qss if name in kept],
        "recipes": [],
    }
    rest = to_toml(definition.model_copy(update=changes | {"species": {}, "description": ""}))
    species = {
        name: value
        for name, value in definition.species.items()
        if name in kept or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", rest)
    }
    return Definition.model_validate(dict(definition) | changes | {"species": species})
