"""The variables of a model's code, as the parameters that they become."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from problems.errors import InputError, located
from problems.formulas.expressions import parse_expression
from problems.readers.kpp.expressions import Translator, Value
from problems.readers.kpp.inline import InlineCode
from problems.readers.kpp.rate_laws import CHANNELS
from problems.readers.kpp.sections import Place

#: In a formula, [#7] stands for variable 7, whose name is only settled at the end.
_REFERENCE = re.compile(r"\[#(\d+)\]")
_AMOUNT = re.compile(r"(?:(?:C|VAR|Y)\(IND|FIX\(INDF)_(\w+)\)")


@dataclass
class Variable:
    """One value of a name. Code that sets the name again makes another."""

    name: str
    place: Place | None = None
    #: None for one that the problem file supplies, or that has a fault.
    formula: str | None = None
    #: Why it has no value. That only matters if something needs it.
    fault: str = ""
    integer: int | None = None
    is_species: bool = False
    is_set_once: bool = True


def key_of(name: str) -> str:
    """Equal for all spellings of a variable. A species is C(IND_name), in any of KPP's arrays."""
    key = _plain(name).upper()
    return f"C(IND_{amount[1]})" if (amount := _AMOUNT.fullmatch(key)) else key


def _plain(name: str) -> str:
    return "".join(name.split()).replace("[", "(").replace("]", ")")


class Variables:
    def __init__(
        self, code: InlineCode, species: Mapping[str, str], supplied: Mapping[str, Any]
    ) -> None:
        """`species` maps KPP's names to ours. `supplied` has the problem file's values, by name."""
        self.all: list[Variable] = []
        #: The index of each key's latest value.
        self.current: dict[str, int] = {}
        self.is_set_once = True
        self._species = {f"C(IND_{key})": name for key, name in species.items()}
        self._taken = {*species.values(), "t"}
        self._supplied = supplied
        self._supplied_names = {key_of(name): name for name in supplied if name not in self._taken}
        self._minds_case = code.language in ("C", "MATLAB")
        self._translate = Translator(self._look_up, code.functions, code.language)
        self._is_integer = code.is_integer
        self._place: Place | None = None
        #: The keys of each array's elements.
        self._elements: dict[str, set[str]] = defaultdict(set)

    def assign(self, target: str, formula: str | None, place: Place | None, name: str = "") -> int:
        """Without a formula, the target takes a value that only running the code would give."""
        self._place = place
        self._forget_elements(target, is_plain=formula is not None)
        variable = self._new(target, place, name)
        try:
            if formula is None:
                raise InputError(f"{target} is set by code that is no plain assignment.")
            value = self._translate(formula.strip())
            if self._is_integer(target):
                value = self._translate.truncated(value)
                variable.integer = value.integer
            self._require_same_spelling(target, variable)
            variable.formula = value.text
        except InputError as error:
            variable.fault = str(error)
        return self._bind(target, variable)

    def define(
        self, target: str, formula: str | None = None, fault: str = "", place: Place | None = None
    ) -> int:
        """With a formula in the terms of a problem file, or else with a fault."""
        variable = self._new(target, place or self._place)
        variable.formula, variable.fault = formula, fault
        return self._bind(target, variable)

    def is_amount(self, name: str) -> bool:
        return key_of(name) in self._species

    def needed_by(self, roots: Iterable[int]) -> list[int]:
        """With the roots; each needs only those before it."""
        found, waiting = set[int](), list(roots)
        while waiting:  # each variable adds its inputs once
            if (index := waiting.pop()) not in found:
                found.add(index)
                waiting += self.inputs(index)
        return sorted(found)

    def inputs(self, index: int) -> list[int]:
        return list(map(int, _REFERENCE.findall(self.all[index].formula or "")))

    def formula(self, index: int) -> Any:
        """As a problem file would give it."""
        variable = self.all[index]
        if variable.fault:
            table = "species" if variable.is_species else "parameters"
            raise InputError(
                f"{variable.place}: {variable.fault} Change that, or give "
                f"{variable.name.partition('.')[0]} under [{table}] in a problem file."
            )
        if variable.formula is None:
            return self._supplied[variable.name]

        def named(reference: re.Match[str]) -> str:
            name = self.all[int(reference[1])].name
            return name if name.isidentifier() else f"[{name}]"

        return _REFERENCE.sub(named, variable.formula)

    def number(self, root: int) -> float:
        values: dict[str, sympy.Expr] = {}
        for index in self.needed_by([root]):
            variable, formula = self.all[index], self.formula(index)
            with located(variable.place or variable.name):
                values[variable.name] = value = parse_expression(formula, values)
                if not value.is_number:
                    raise InputError(f"{variable.name} must be a number.")
        return float(values[self.all[root].name])

    def _look_up(self, name: str) -> Value:
        if (key := self._key(name)) not in self.current:
            is_species = f"C(IND_{key})" in self._species
            hint = f" The species is C(ind_{name})." if is_species else ""
            self.define(name, fault=f"no plain assignment gives {name} a value.{hint}")
        index = self.current[key]
        return Value(f"[#{index}]", self._is_integer(name), self.all[index].integer)

    def _key(self, name: str) -> str:
        """An element has one key, whether its index is a number or an integer's name."""
        array, bracket, index = key_of(name).partition("(")
        known = self.current.get(index := index.removesuffix(")"))
        if known is None and index in CHANNELS:
            return f"{array}({CHANNELS[index]})"
        if bracket and known is not None and self.all[known].integer is not None:
            return f"{array}({self.all[known].integer})"
        return key_of(name)

    def _forget_elements(self, target: str, is_plain: bool) -> None:
        """J = 0, J(:) = 0 and J(i) = 0 in a loop may each set any element of J."""
        array, _, index = self._key(target).removesuffix(")").partition("(")
        is_label = is_plain and index.isidentifier() and index not in self.current
        if index.isdigit() or is_label or re.fullmatch(r"IND_\w+", index):
            return
        for key in sorted(self._elements.pop(array, ())):
            self.define(key, fault=f"{key} may be set by this assignment to {target}.")

    def _new(self, target: str, place: Place | None, name: str = "") -> Variable:
        key = self._key(target)
        if key in self._species:
            return Variable(self._species[key], place, is_species=True)
        if key in self.current and not name:
            name = self.all[self.current[key]].name
        else:
            name = name or _plain(target)
            while name in self._taken:  # KPP lets a variable share its name with a species
                name += "_"
        name = self._supplied_names.get(key_of(name)) or self._supplied_names.get(key, name)
        return Variable(name, place, is_set_once=self.is_set_once)

    def _bind(self, target: str, variable: Variable) -> int:
        key = self._key(target)
        if variable.name in self._supplied:
            if key in self.current:
                return self.current[key]
            variable.formula, variable.fault, variable.integer = None, "", None
        elif key in self.current:
            self.all[self.current[key]].name += f".{len(self.all)}"
        if "(" in key and not variable.fault:
            self._elements[key.partition("(")[0]].add(key)
        self._taken.add(variable.name)
        self.current[key] = len(self.all)
        self.all.append(variable)
        return self.current[key]

    def _require_same_spelling(self, target: str, variable: Variable) -> None:
        if self._minds_case and target != variable.name and target.upper() == variable.name.upper():
            raise InputError(f"{target} and {variable.name} differ only in letter case.")
