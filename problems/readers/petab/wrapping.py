"""The [learn] table of a problem file that wraps a PEtab problem."""

from typing import Any

from problems.errors import InputError, located, require_known
from problems.schema.values import lower_keys


def wrapped_learn(petab: dict[str, Any], stated: Any) -> dict[str, Any]:
    """The file's keys over the PEtab problem's; in `unknown` and `sigma`, name by name."""
    if not isinstance(stated, dict):
        raise InputError("expected a table.")
    merged = petab | (stated := lower_keys(stated))
    for key in ("sigma", "noise_scale", "noise_distribution"):
        if isinstance(stated.get(key), dict):
            merged[key] = petab[key] | stated[key]
    if isinstance(stated.get("unknown"), dict):
        with located("unknown"):
            merged["unknown"] = _unknowns(petab["unknown"], stated["unknown"])
    return merged


def _unknowns(estimated: dict[str, Any], stated: dict[str, Any]) -> dict[str, Any]:
    """An entry keeps what it does not restate, and a constant its prior. False holds it fixed."""
    merged = dict(estimated)
    for name, entry in stated.items():
        if entry is False:
            require_known("estimated parameter", [name], estimated)
            del merged[name]
        else:
            keys = lower_keys(entry) if isinstance(entry, dict) else {"guess": entry}
            is_constant = keys.get("depends_on", "nothing") == "nothing"
            merged[name] = estimated.get(name, {}) | ({} if is_constant else {"prior": None}) | keys
    return merged
