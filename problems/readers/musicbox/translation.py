"""Turns a MusicBox file into the table of a problem file."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scipy import constants

from problems.errors import InputError, located, require_known, unknown_name
from problems.formulas.equations import written_reaction
from problems.readers.files import read_text
from problems.readers.musicbox.conditions import read_conditions
from problems.readers.musicbox.format import Box, Mechanism, Species, Term
from problems.readers.musicbox.reactions import AIR, P, Properties, Reaction, T, read_reaction
from problems.schema.definition import END, Definition
from problems.schema.values import as_number

MUSICBOX_SUFFIX = ".json"
#: Until a table gives them. Any other input is 0 until then.
DEFAULTS = {T: 298.15, P: 101325.0}
#: The last value in a table holds for good, which is a century here.
FOR_GOOD = 100 * constants.year
_SECONDS = {"sec": 1, "min": 60, "hr": 3600, "hour": 3600, "day": 86400}
_LENGTH = re.compile(r"simulation length \[(.*)\]")
#: These steer MusicBox's own solver and output.
_WITHOUT_EFFECT = re.compile(r"grid|max iterations|(?:chemistry|output) time step \[.*\]|__.*")


def musicbox_table(path: Path) -> dict[str, Any]:
    """It has no t_end if the file is a bare mechanism."""
    box = _read_box(path)
    with located("mechanism"):
        table, inputs = _of_mechanism(box.mechanism)
    headings = {f"CONC.{name}": ("mol m-3",) for name in table["species"]}
    headings |= {f"ENV.{T}": ("K",), f"ENV.{P}": ("Pa",)} | inputs
    draft = Definition.model_validate(table | {"name": "draft", END: 1.0})
    with located("conditions"):
        conditions = read_conditions(box.conditions, path.parent, headings, draft)

    resets: dict[float, dict[str, float]] = {}
    for heading, values in conditions.items():
        if (name := heading.removeprefix("CONC.")) != heading:
            for t, value in values.items():
                resets.setdefault(t, {})[name] = value
        else:
            name = heading.removeprefix("ENV.")
            if name in DEFAULTS and min(values.values()) <= 0:
                raise InputError(f"conditions: the {name} must be positive.")
            table["parameters"][name] = _held(values, table["parameters"][name])
    table["species"] |= resets.pop(0.0, {})
    table["events"] = [{"at": t, "set": resets[t]} for t in sorted(resets) if t > 0]
    with located("box model options"):
        return table | _span(box.options)


def _read_box(path: Path) -> Box:
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from None
    keys = content.keys() if isinstance(content, dict) else set[str]()
    if keys & {"model components", "camp-files", "camp-data", "initial conditions"}:
        raise InputError(
            "it is in MusicBox's older format. Convert it with MusicBox 3, so that it has the keys "
            "mechanism and conditions."
        )
    if not keys & {"mechanism", "reactions"}:
        raise InputError("a .json file must be MusicBox's, with the key mechanism.")
    return Box.model_validate(content if "mechanism" in keys else {"mechanism": content})


def _of_mechanism(mechanism: Mechanism) -> tuple[dict[str, Any], dict[str, Any]]:
    """And the units of its inputs."""
    reactions = []
    for position, entry in enumerate(mechanism.reactions, 1):
        with located(f"reaction {position}"):
            reactions.append(read_reaction(entry))
    gas = _gas(mechanism, reactions)
    held = {name: value for name, (one, _) in gas.items() if (value := _constant(one)) is not None}
    inputs = {name: units for reaction in reactions for name, units in reaction.inputs.items()}
    parameters = DEFAULTS | {AIR: f"{P} / ({constants.R!r} * {T})"} | held
    parameters |= dict.fromkeys(inputs, 0.0)
    entries = []
    for position, reaction in enumerate(reactions, 1):
        with located(f"reaction {position}"):
            reactants, products = _side(reaction.reactants, gas), _side(reaction.products, gas)
            for name, count in reactants.items():
                if count < 0 or not count.is_integer():
                    raise InputError(f"the reactant {name} needs a whole coefficient above 0.")
            parameters[k := f"k_{position}"] = reaction.constant(gas)
        k += "".join(f" * [{name}]^{n:g}" for name, n in reactants.items() if name in held)
        left, right = ({s: x[s] for s in x if s not in held} for x in (reactants, products))
        if left or right:
            entries.append(written_reaction(left, right, k))
    table = {
        "description": mechanism.name,
        "time_unit": "s",
        "unit": "mol/m3",
        "reactions": entries,
        "species": {name: 0.0 for name in gas if name not in held},
        "parameters": parameters,
        "at_start": {},
    }
    return table, inputs


def _gas(mechanism: Mechanism, reactions: Sequence[Reaction]) -> Properties:
    """The one phase in which there are reactions."""
    phases = {phase.name: phase for phase in mechanism.phases}
    used = sorted({reaction.phase for reaction in reactions}) or [mechanism.phases[0].name]
    require_known("phase", used, phases)
    if len(used) > 1:
        raise InputError(f"reactions in several phases, {', '.join(used):.100}, are not supported.")
    for name, count in Counter(species.name for species in mechanism.species).items():
        if count > 1:
            raise InputError(f"the species {name} is declared twice; remove one.")
    declared = {species.name: species for species in mechanism.species}
    members = phases[used[0]].species
    require_known("species", (member.name for member in members), declared)
    return {member.name: (declared[member.name], member) for member in members}


def _constant(species: Species) -> float | str | None:
    """What it is held at, if it is."""
    if species.mixing_ratio is not None:
        return f"{species.mixing_ratio!r} * {AIR}"
    return AIR if species.is_third_body else species.concentration


def _side(terms: Sequence[Term], gas: Properties) -> dict[str, float]:
    require_known("species of the gas phase", (term.name for term in terms), gas.keys())
    counts = dict.fromkeys((term.name for term in terms), 0.0)
    for term in terms:
        counts[term.name] += term.coefficient
    return {name: count for name, count in counts.items() if count}


def _held(values: Mapping[float, float], default: float) -> float | dict[str, Any]:
    """Each value holds from its time on."""
    rows = {0.0: default} | {max(t, 0.0): values[t] for t in sorted(values)}
    if len(set(rows.values())) == 1:
        return rows[0.0]
    rows[max(rows) + FOR_GOOD] = rows[max(rows)]
    return {"times": list(rows), "values": list(rows.values()), "hold": True}


def _span(options: Mapping[str, Any]) -> dict[str, float]:
    span: dict[str, float] = {}
    for key, value in options.items():
        if not span and (length := _LENGTH.fullmatch(key)):
            require_known("unit of time", [length[1]], _SECONDS)
            if not isinstance(value := as_number(value), int | float):
                raise InputError(f"{key}: expected a number.")
            span[END] = value * _SECONDS[length[1]]
        elif not _WITHOUT_EFFECT.fullmatch(key):
            raise unknown_name("key", key, ["simulation length [sec]"])
    return span
