"""The units in headings. Nothing is converted, so they must agree."""

import re
import unicodedata

from problems.errors import InputError
from problems.schema.definition import END, Definition

_SPELLINGS = {
    "s": "secs?|seconds?",
    "ms": "msecs?|milliseconds?",
    "min": "mins|minutes?",
    "h": "hrs?|hours?",
    "d": "days?",
    "mol/l": "molar",
    "mmol/l": "millimolar|mol/m3",
    "umol/l": "micromolar",
    "%": "percent|wt%",
    "k": "(°|deg(rees?)?)?(k|kelvins?)",
    "°c": "(°|o|deg(rees?)?)?(c|celsius|centigrade)",
    "°f": "(°|o|deg(rees?)?)?(f|fahrenheit)",
}
_TEMPERATURES = ("k", "°c", "°f")
_SYMBOL = re.compile(
    r"[fpnumcdkh]?(mol|g|l|m|s|pa|bar|v|j|cal)|min|h|d|weeks?|y(r|ears?)?|k|°[cf]|%|pp[mbt]v?"
    r"|atm|torr|molec(ules?)?|cells|counts|au"
)


def is_unit(text: str) -> bool:
    """Whether it is made of symbols that we know."""
    symbols = re.findall(r"[^\W\d]+|°\w|%", _standard(text))
    return bool(symbols) and all(map(_SYMBOL.fullmatch, symbols))


class Units:
    """The unit of each quantity, as the problem states it or else as the first heading does."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        stated = {
            "time": (definition.time_unit, "the problem's time_unit is"),
            "amounts": (definition.unit, "the problem's unit is"),
            "temperature": ("K", "temperatures are in"),
            "pressure": ("Pa" if definition.cantera else "", "pressures are in"),
        }
        self.known = {quantity: entry for quantity, entry in stated.items() if entry[0]}

    def require_agreement(self, name: str, unit: str, heading: str, file: str) -> None:
        for quantity in self._quantities(name, unit):
            first = unit, f"'{heading}' in {file} is in"
            known, source = self.known.setdefault(quantity, first)
            if _standard(unit) != _standard(known):
                raise InputError(
                    f"the heading '{heading}' is in {unit}, but {source} {known}. Nothing is "
                    "converted. Convert the column, or drop the unit from its heading if the "
                    "equations are written for it."
                )

    def _quantities(self, name: str, unit: str) -> list[str]:
        """Those whose unit this column must have. The last holds it to itself in other files."""
        definition, own = self.definition, f"column {name}"
        is_temperature = _standard(unit) in _TEMPERATURES
        if name in ("t", END):
            if is_temperature:
                raise InputError(f"the time column is in {unit}, which is a temperature.")
            return ["time"]
        if name in definition.species and _standard(unit) == _standard(definition.unit):
            return [own]
        if is_temperature or name in (definition.temperature, "temperature"):
            return ["temperature", own]
        if name in definition.species:
            return ["amounts", own]
        return ["pressure"] if name == "pressure" else []


def _standard(text: str) -> str:
    """One spelling for each unit."""
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("μ\N{MINUS SIGN}", "u-"))
    text = re.sub(r"\b([fpnum]?)M\b", r"\1mol/l", text)  # first, as mM is not mm
    text = re.sub(r"[ .·*]+([a-z]+)\^?-([1-3])", r"/\1\2", text.casefold())
    text = re.sub(r"[ ^.]|(?<=[a-z])1\b", "", text).replace("dm3", "l")
    return next((unit for unit, others in _SPELLINGS.items() if re.fullmatch(others, text)), text)
