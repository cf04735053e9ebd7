"""Converts the units in headings to those that the problem states, by pint."""

import math
import re
import statistics
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

from problems.errors import InputError
from problems.schema.definition import END, Definition

#: What pint lacks, or takes for something else: ppt for a picopint, and water for a density.
_DEFINITIONS = (
    "ppmv = ppm",
    "ppb = 1e-9 = _ = ppbv",
    "ppt = 1e-12 = _ = pptv",
    "molecule = particle",
    "@alias week = wk",
    "@alias year = y",
    "arbitrary_unit = [arbitrary]",
    "water = [solvent]",
)
#: From how people write a unit to how pint reads it.
_RESPELLINGS: tuple[tuple[str, Any], ...] = (
    (r"(?i)^a\.?u\.?$", "arbitrary_unit"),
    (r"^(?:(?i:°|o|deg(?:rees?)?)[ _]?(?i:c)|C|(?i:(?:degrees? )?celsius|centigrade))$", "degC"),
    (r"^(?:(?i:°|o|deg(?:rees?)?)[ _]?(?i:f)|F|(?i:(?:degrees? )?fahrenheit))$", "degF"),
    (r"(?i)^(?:°|deg(?:rees?)?)?[ _]?k$", "K"),
    (r"(?<=[^\W\d])(-?[1-9])\b", r"^\1"),  # cm3, L-1
    (r"(?<=\w)[.·](?=[^\W\d])", " "),
    (r"\.$", ""),
    (r"(?<=/)[SH]\b", lambda match: match[0].lower()),
)
_IN_ASCII = str.maketrans("μ\N{GREEK CAPITAL LETTER MU}\N{MINUS SIGN}", "uu-")
#: To the letter, MM is megamolar and Mg a tonne, which is seldom what was meant.
_CAPITAL_PREFIX = re.compile(
    r"\b(?:[FPNUM](?=M\b)|[FPNUMDK](?i:mol(?:es?|ar)?|[gl])\b|[PNUM]S(?:ECS?)?\b|MBAR|KP(?=[Aa]))"
)
#: pint works out any arithmetic in a unit, however long that takes.
_PLAIN_UNIT = re.compile(r"%|1?(?:[ */()]{0,3}[^\W\d]{1,30}\b(?:\^-?[1-9])?\)?){1,6}")
AMOUNTS = ("M", "g/L", "1/L", "mol", "%")
#: A heading such as "A / x" has a unit if x measures what one of these does.
_USUAL = (*AMOUNTS, "s", "1/s", "K", "Pa", "M/s", "g", "L", "m", "V", "a.u.")

#: A value in the problem's unit is the first times the heading's, plus the second.
Conversion = tuple[float, float]
_AS_IT_IS = (1.0, 0.0)


def is_unit(text: str, *like: str) -> bool:
    """Whether it measures what one of `like` does, or else anything usual."""
    text = _small_prefixes(text)
    return _parsed(text) is not None and any(_conversion(text, usual) for usual in like or _USUAL)


def is_time_unit(text: str) -> bool:
    return is_unit(_of_time(text), "s")


@cache
def are_same(unit: str, other: str) -> bool:
    return _conversion(_of_time(unit), _of_time(other)) == _AS_IT_IS


def would_rescale(unit: str, name: str, definition: Definition) -> bool:
    """Whether readings of `name` mean something else in `unit` than they do with none."""
    if name == "t":
        unit, stated = _of_time(unit), _of_time(definition.time_unit)
    elif name == definition.temperature:
        stated = "K"
    else:
        stated = definition.unit
        if is_unit(unit, *AMOUNTS) and is_unit(stated, *AMOUNTS):  # such as g/L for mM
            return _conversion(_small_prefixes(unit), stated) != _AS_IT_IS
    return _conversion(_small_prefixes(unit), stated) not in (None, _AS_IT_IS) and bool(stated)


class Units:
    """The unit of each quantity, as the problem states it or else as the first heading does."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._first: dict[str, tuple[str, str]] = {}

    def converted(
        self, values: Sequence[float], name: str, unit: str, place: str, is_spread: bool = False
    ) -> list[float]:
        """`place` names the heading. A spread, such as a standard deviation, takes no offset."""
        scale, offset = self.conversion(name, unit, place)
        if (scale, offset) == _AS_IT_IS:
            return list(values)
        if offset and not is_spread:
            self._require_absolute(name, values, scale, offset)
        # Rounded, so that a third of an hour does not fall outside a span of 20 minutes.
        return [float(f"{v * scale + (0 if is_spread else offset):.14g}") for v in values]

    def conversion(self, name: str, unit: str, place: str) -> Conversion:
        if not unit:
            return _AS_IT_IS
        if name in ("t", END):
            if _is_temperature(unit) and _standard(unit) != _standard(self.definition.time_unit):
                raise InputError(f"the time column is in {unit}, which is a temperature.")
            unit = _of_time(unit)
        meant = _small_prefixes(unit)
        if meant != unit and unit not in (self.definition.unit, self.definition.time_unit):
            raise InputError(
                f"{place} is in {unit}, but letter case matters in a prefix: M is mega, and m is "
                f"milli. Write {meant} if that is meant, or spell the prefix out."
            )
        quantity, stated, source = self._quantity(name, unit)
        if stated:
            if conversion := _conversion(unit, stated):
                return conversion
            raise InputError(
                f"{place} is in {unit}, which does not convert to {stated}, {source}. Convert the "
                "column, or drop the unit from its heading if the equations are written for it."
            )
        if not quantity:
            return _AS_IT_IS
        first, first_place = self._first.setdefault(quantity, (unit, place))
        if _conversion(unit, first) != _AS_IT_IS:
            raise InputError(f"{place} is in {unit}, but {first_place} is in {first}. {source}")
        return _AS_IT_IS

    def _quantity(self, name: str, unit: str) -> tuple[str, str, str]:
        """What a column measures, the problem's unit for that if it has one, and words for it."""
        definition = self.definition
        time_unit, amount = definition.time_unit, definition.unit
        if name in ("t", END):
            fix = "State the problem's time_unit, and both are converted to it."
            return "time", _of_time(time_unit), "the problem's time_unit" if time_unit else fix
        is_temperature = name in (definition.temperature, "temperature")
        if name in definition.species and not is_temperature and _are_alike(unit, amount):
            return "amounts", amount, ""
        if is_temperature or _is_temperature(unit):
            degrees = amount if _is_temperature(amount) and name in definition.species else "K"
            return "temperature", degrees, "the unit of temperatures"
        if name in definition.species:
            fix = "State the problem's unit, and both are converted to it."
            return "amounts", amount, "the problem's unit" if amount else fix
        if name == "pressure" and definition.cantera:
            return "pressure", "Pa", "the unit of pressures"
        derived = self._derived(unit)
        is_input = name in definition.tabulated
        if is_input and not derived and is_unit(amount, *AMOUNTS) and _holds_an_amount(unit):
            return "amounts", amount, "the problem's unit"
        return f"column {name}", derived, "Convert one of them."

    def _derived(self, unit: str) -> str:
        """For a rate or a constant: the same quantity in the problem's amounts and time, if any."""
        time_unit, amount = _of_time(self.definition.time_unit), self.definition.unit
        orders: Sequence[int] = range(-2, 3) if amount else [0]
        if amount and _conversion(amount, "%"):  # any power of it is a ratio too
            orders = [_order_in_ratios(unit)]
        elif amount and _order_in_ratios(unit):
            return ""
        for a, b in product(orders, (-1, 0, 1) if time_unit else [0]):
            powers = [(_parsed(text), n) for text, n in ((amount, a), (time_unit, b)) if n]
            if powers and all(base is not None for base, _ in powers):
                derived = math.prod((base**n for base, n in powers[1:]), start=pow(*powers[0]))
                if _between(_parsed(unit), derived):
                    return f"{derived:C}".replace("**", "^")
        return ""

    def _require_absolute(
        self, name: str, values: Sequence[float], scale: float, offset: float
    ) -> None:
        """Refuses to convert degrees where the problem's own value shows that it counts in them."""
        stated = self.definition.species.get(name, self.definition.parameters.get(name))
        read = [value for value in values if not math.isnan(value)]
        if isinstance(stated, float) and read and name not in self.definition.at_start:
            middle = statistics.median(read)
            if abs(stated - middle) < abs(stated - middle * scale - offset) and stated < 150:
                raise InputError(
                    f"{name} would be converted to {middle * scale + offset:g}, but the problem "
                    f"has {name} = {stated:g}. Write the problem in K, or drop the heading's unit."
                )


def _order_in_ratios(unit: str) -> int:
    """The power of ppm, ppb and ppt in it."""
    parts = [] if _parsed(unit) is None else (1 * _parsed(unit)).unit_items()
    return round(sum(power for name, power in parts if name.startswith("pp")))


def _holds_an_amount(unit: str) -> bool:
    """Or one per time. A per cent is more likely a humidity."""
    per_time = [f"{amount}/s" for amount in AMOUNTS if amount != "%"]
    return bool(_order_in_ratios(unit)) or is_unit(unit, *AMOUNTS[:-1], *per_time)


def _of_time(unit: str) -> str:
    """H and S are henry and siemens."""
    return unit.lower() if unit.lower() in ("s", "h", "d", "y", "hr", "yr", "wk") else unit


def _small_prefixes(unit: str) -> str:
    return _CAPITAL_PREFIX.sub(lambda match: match[0].lower(), unit).replace("kp", "kP")


def _is_temperature(unit: str) -> bool:
    return _standard(unit).lower() in ("k", "kelvin", "kelvins", "degc", "degf")


def _are_alike(unit: str, other: str) -> bool:
    """Without pint, which takes most of a second to start. A plain % is as good as mol%."""
    ours = {_standard(unit), _standard(other)}
    return len(ours) == 1 or ("%" in ours and all(text.endswith("%") for text in ours))


def _conversion(unit: str, target: str) -> Conversion | None:
    if _are_alike(unit, target):
        return _AS_IT_IS
    if _parsed(unit) is None or _parsed(target) is None:  # such as OD600
        ours = {re.sub(r"(?!\b[MP])\w", lambda m: m[0].lower(), text) for text in (unit, target)}
        return _AS_IT_IS if len(ours) == 1 else None
    return _between(_parsed(unit), _parsed(target))


def _between(unit: Any, target: Any) -> Conversion | None:
    """By their roots, not their dimensions, by which counts and per cents would be the same."""
    if unit is None:
        return None
    registry = _registry()
    (size, root), (target_size, target_root) = map(registry.get_root_units, (unit, target))
    if root != target_root:
        return None
    offset = registry.Quantity(0.0, unit).m_as(target)
    return float(f"{size / target_size:.15g}"), round(offset, 12)


@cache
def _parsed(text: str) -> Any:
    """None for what is no unit."""
    standard = _standard(text)
    if _PLAIN_UNIT.fullmatch(standard):
        # pint's parser lets the errors of Python's tokenizer and arithmetic through.
        with suppress(Exception):
            return _registry().parse_units(re.sub(r"\w{3,}", _in_known_case, standard))
    return None


def _in_known_case(match: re.Match[str]) -> str:
    """Min is a minute, not a megainch, and mMOL a millimole; but Myr is not myr."""
    word, meanings = match[0], _registry().parse_unit_name
    if any(word.lower().startswith(prefix) for prefix, *_ in meanings(word.lower())):
        return word.lower()  # it has no prefix, or one that is spelled out
    return word if meanings(word) else word[0] + word[1:].lower()


def _standard(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_IN_ASCII)
    text = " ".join(text.replace("**", "^").split())
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    for definition in _DEFINITIONS:
        registry.define(definition)
    return registry
