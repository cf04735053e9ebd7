"""The species, initial values and equations of a model's sections."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

from problems.errors import InputError, located, unknown_name
from problems.formulas.equations import written_reaction
from problems.readers.kpp.sections import Item, Place
from problems.schema.definition import MAX_REACTIONS, MAX_SPECIES

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_SPECIES = re.compile(rf"(?P<name>{_NAME})(?: ?=[\w +.-]*)?")
_INITIAL_VALUE = re.compile(rf"(?P<name>{_NAME}) ?=(?P<formula>[^=]+)")
_EQUATION = re.compile(
    r"(?:<(?P<tag>[^<>]*)>)?(?P<left>[^=:<>]*)=(?P<right>[^=:<>]*):(?P<rate>[^=:]+)"
)
_TERM = re.compile(
    r" *(?P<sign>\+ *-|[-+]|^) *(?:(?P<count>(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))[ *]*)?"
    rf"(?P<name>{_NAME}) *"
)
#: Light, products that do not matter, and a counter of the reaction's flux.
_DUMMIES = ("HV", "PROD", "RR")
#: Which species a generic name stands for: those that are fixed, those that are not, or both.
_GROUPS = {"FIX_SPEC": (True,), "VAR_SPEC": (False,), "ALL_SPEC": (True, False)}


@dataclass(frozen=True)
class KppEquation:
    tag: str
    reactants: dict[str, float]
    #: A negative product is used up, but the rate does not depend on it.
    products: dict[str, float]
    rate: str
    place: Place


class Chemistry:
    """Species go by their key, which is their name in upper case."""

    def __init__(self, items: list[Item]) -> None:
        self.names: dict[str, str] = {}
        self.is_fixed: dict[str, bool] = {}
        self.equations: list[KppEquation] = []
        #: Formulas, by key. Under True is the default for fixed species; under False, for others.
        self._initial: dict[str | bool, tuple[str, Place]] = {}
        for item in sorted(items, key=lambda item: not item.section.startswith(("DEF", "SET"))):
            with located(item.place):
                self._read(item)
        if not self.equations:
            raise InputError("it has no #EQUATIONS; name the file that includes the others.")

    @property
    def reacting(self) -> set[str]:
        return {key for one in self.equations for key in one.reactants | one.products}

    def make_way_for(self, parameters: Container[str]) -> None:
        """The MCM declares a species H2O that is in no equation, beside a variable H2O."""
        for key in self.names.keys() - self.reacting:
            if self.names[key] in parameters and f"{key}_" not in self.names:
                self.names[key] += "_"

    def initial(self, key: str, otherwise: str) -> tuple[str, Place | None]:
        default = self._initial.get(self.is_fixed[key]) if key in self.is_fixed else None
        return self._initial.get(key) or default or (otherwise, None)

    def entry(self, equation: KppEquation, k: str) -> dict[str, str]:
        """As a problem file would write it, with `k` for its rate coefficient."""
        reactants, products = (
            {self.names[key]: n for key, n in side.items()}
            for side in (equation.reactants, equation.products)
        )
        return written_reaction(reactants, products, k)

    def _read(self, item: Item) -> None:
        if item.section.startswith("DEF"):
            self._declare(item.text, item.section == "DEFFIX")
        elif item.section.startswith("SET"):
            group = _GROUPS.get(item.text.upper())
            members = [key for key, is_fixed in self.is_fixed.items() if is_fixed in (group or ())]
            for key in members if group else [self._known(item.text)]:
                self.is_fixed[key] = item.section == "SETFIX"
        elif item.section == "INITVALUES":
            match = _matched(_INITIAL_VALUE, item.text, "NO2 = 1.0e8;")
            key = match["name"].upper()
            for one in _GROUPS.get(key) or [
                key if key == "CFACTOR" else self._known(match["name"])
            ]:
                self._initial[one] = match["formula"], item.place
        else:
            self._add_equation(item)

    def _declare(self, text: str, is_fixed: bool) -> None:
        if text.upper() == "= IGNORE":  # the Master Chemical Mechanism exports such a line
            return
        name = _matched(_SPECIES, text, "NO2 = N + 2O;")["name"]
        if (key := name.upper()) in self.names:
            raise InputError(f"{name} is declared twice; KPP ignores letter case.")
        if key in _DUMMIES[:2]:
            raise InputError(f"{name} is KPP's own dummy species; remove this line.")
        if len(self.names) == MAX_SPECIES:
            raise InputError(f"a model may have at most {MAX_SPECIES:,} species.")
        self.names[key], self.is_fixed[key] = "t_" if name == "t" else name, is_fixed

    def _add_equation(self, item: Item) -> None:
        match = _matched(_EQUATION, item.text, "<R1> NO + O3 = NO2 : 1.8e-14;")
        reactants, products = self._side(match["left"]), self._side(match["right"])
        for key, count in reactants.items():
            if count < 0 or not count.is_integer():
                raise InputError(
                    f"the reactant {self.names[key]} has the coefficient {count:g}, which gives no "
                    "order. Use a whole number, and put the rest among the products, with a minus."
                )
        if not reactants and not products:
            raise InputError("the equation names no species.")
        if len(self.equations) == MAX_REACTIONS:
            raise InputError(f"a model may have at most {MAX_REACTIONS:,} equations.")
        tag = (match["tag"] or "").strip()
        self.equations.append(KppEquation(tag, reactants, products, match["rate"], item.place))

    def _side(self, text: str) -> dict[str, float]:
        counts, text, position = Counter[str](), text.strip(), 0
        while position < len(text):
            if not (term := _TERM.match(text, position)):
                raise InputError(f"expected a term such as + 2 NO2, not '{text[position:]:.40}'.")
            position = term.end()
            if (key := term["name"].upper()) in self.names or key not in _DUMMIES:
                count = float(term["count"] or 1) * (-1 if "-" in term["sign"] else 1)
                counts.update({self._known(term["name"]): count})
        return {key: float(count) for key, count in counts.items() if count}

    def _known(self, name: str) -> str:
        if name.upper() not in self.names:
            error = unknown_name("species", name, self.names.values())
            raise InputError(f"{error} Declare it under #DEFVAR or #DEFFIX.")
        return name.upper()


def _matched(pattern: re.Pattern[str], text: str, example: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise InputError(
        f"expected one entry such as '{example}', not '{text:.80}'. Each ends in a semicolon."
    )
