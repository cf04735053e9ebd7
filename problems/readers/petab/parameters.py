"""PEtab's parameter table: values, and which of them are unknown."""

import math
from typing import Any

from problems.errors import InputError, located
from problems.readers.sbml.translation import our_name
from problems.schema.learn import UnknownEntry

_DISTRIBUTIONS = {"logNormal": "log-normal", "logLaplace": "log-laplace"}


def unknowns(parameters: Any) -> dict[str, dict[str, Any]]:
    """With no guess, so that methods start inside the bounds, whatever the nominal values are."""
    found = {}
    for name, row in parameters[parameters.estimate == 1].iterrows():
        with located(f"parameter {name}"):
            prior, (low, high) = _prior_and_bounds(row.dropna())
        if low < high:
            scale = "linear" if row.parameterScale == "lin" else "log"
            has_middle = math.isfinite(high - low) and (scale == "linear" or low > 0)
            guess = {} if has_middle else {"guess": min(max(1.0, low), high)}
            found[our_name(name)] = guess | {"bounds": [low, high], "scale": scale, "prior": prior}
    return found


def values(parameters: Any, unknown: dict[str, dict[str, Any]]) -> dict[str, float]:
    """By id. An unknown with no nominal value has its guess."""
    found = {}
    for name, row in parameters.iterrows():
        value = float(row.get("nominalValue", math.nan))
        with located(f"parameter {name}"):
            if math.isnan(value) and our_name(name) in unknown:
                value = UnknownEntry.model_validate(unknown[our_name(name)]).settled().guess
            elif row.estimate == 1 and our_name(name) not in unknown:  # its bounds leave one value
                value = float(row.lowerBound)
            elif row.estimate == 1:  # a best fit at a bound may have been rounded past it
                inside = min(max(value, row.lowerBound), row.upperBound)
                value = float(inside) if math.isclose(value, inside, rel_tol=1e-6) else value
            if not math.isfinite(value):
                raise InputError("it has no finite nominalValue; give it one.")
        found[name] = value
    return found


def _prior_and_bounds(row: Any) -> tuple[dict[str, Any] | None, tuple[float, float]]:
    """The objective prior. A uniform one only narrows the bounds."""
    if "priorType" in row:
        raise InputError(
            "say which prior priorType is: objectivePriorType, or initializationPriorType."
        )
    low, high = float(row.lowerBound), float(row.upperBound)
    if "objectivePriorParameters" not in row:
        return None, (low, high)
    first, second = map(float, row.objectivePriorParameters.split(";"))
    kind = row.get("objectivePriorType", "parameterScaleUniform")
    is_scaled = kind.startswith("parameterScale") and row.parameterScale != "lin"
    kind = _DISTRIBUTIONS.get(kind, kind.removeprefix("parameterScale").lower())
    if kind != "uniform":
        scale = row.parameterScale if is_scaled else "linear"
        prior = {"distribution": kind, "mean": first, "sigma": second, "scale": scale}
        return prior, (max(low, 0.0) if kind.startswith("log-") else low, high)
    if is_scaled:
        base = 10.0 if row.parameterScale == "log10" else math.e
        first, second = base ** min(first, 300), base ** min(second, 300)
    low = low if math.isclose(low, first) else max(low, first)
    high = high if math.isclose(high, second) else min(high, second)
    if low >= high and row.lowerBound < row.upperBound:
        raise InputError("its uniform prior leaves no room within its bounds; widen one of them.")
    return None, (low, high)
