"""The [learn] table of a problem file that wraps a PEtab problem."""

from typing import Any

from problems.errors import InputError, located, require_known
from problems.schema.values import lower_keys


def wrapped_learn(petab: dict[str, Any], own: Any) -> dict[str, Any]:
    """The file's keys over the PEtab problem's; in `unknown` and `sigma`, name by name."""
    if not isinstance(own, dict):
        raise InputError("expected a table.")
    merged = petab | (own := lower_keys(own))
    for key in ("sigma", "noise_scale", "noise_distribution"):
        if isinstance(own.get(key), dict):
            merged[key] = petab[key] | own[key]
    if isinstance(own.get("unknown"), dict):
        with located("unknown"):
            merged["unknown"] = _unknowns(petab["unknown"], own["unknown"])
    return merged


def _unknowns(estimated: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """An entry keeps what it does not restate, and a constant its prior. False holds it fixed."""
    merged = dict(estimated)
    for name, entry in own.items():
        if entry is False:
            require_known("estimated parameter", [name], estimated)
            del merged[name]
        else:
            keys = lower_keys(entry) if isinstance(entry, dict) else {"guess": entry}
            is_constant = keys.get("depends_on", "nothing") == "nothing"
            merged[name] = estimated.get(name, {}) | ({} if is_constant else {"prior": None}) | keys
    return merged
