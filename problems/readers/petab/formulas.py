"""Turns PEtab's formulas into SBML's. The library's grammar parses them; none is run as code."""

import math
import re
from collections.abc import Mapping
from typing import Any

import sympy

from problems.errors import InputError, import_extra
from problems.readers.petab.files import library, petab_errors

MAX_FORMULA_LENGTH = 10_000
#: Where SBML's name is not SymPy's in lower case.
_FUNCTIONS = {
    "Add": "plus",
    "Mul": "times",
    "Equality": "eq",
    "Unequality": "neq",
    "StrictLessThan": "lt",
    "StrictGreaterThan": "gt",
    "LessThan": "leq",
    "GreaterThan": "geq",
    **{
        f"a{name}{h}": f"arc{name}{h}"
        for name in ("sin", "cos", "tan", "sec", "csc", "cot")
        for h in ("", "h")
    },
}


def parse_formula(text: Any) -> sympy.Expr:
    if not isinstance(text, str):
        if not math.isfinite(text):
            raise InputError("it is empty or infinite; write a number or a formula.")
        return sympy.Float(text)
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(f"it is over {MAX_FORMULA_LENGTH:,} characters; shorten it.")
    if huge := re.search(r"(?<!\w)[0-9.]+[eE][-+]?0*[1-9][0-9]{3}", text):
        raise InputError(f"{huge[0]:.60} is not a finite real number.")
    with petab_errors():
        formula = library().math.sympify_petab(text, evaluate=False)
        _worked_out(formula)
    return formula


def _worked_out(node: Any) -> Any:
    """From the inside out, so that 9^9^9^9 is refused before the library's checks compute it."""
    if not node.args:
        return node
    value = node.func(*map(_worked_out, node.args))
    if isinstance(value, sympy.Expr) and not math.isfinite(float(value.as_coeff_Mul()[0])):
        raise InputError("a part of it is not a finite real number.")
    return value


def as_sbml(formula: sympy.Expr, replaced: Mapping[str, float | str], model: Any) -> Any:
    """A libSBML tree, with the numbers or ids of `replaced` in place of their names."""
    libsbml = import_extra("libsbml", "petab")
    with petab_errors():
        tree = libsbml.parseL3FormulaWithModel(_written(formula, replaced), model)
    if tree is None:
        raise InputError(f"it is not understood: {libsbml.getLastParseL3Error():.300}")
    return tree


def _written(node: Any, replaced: Mapping[str, float | str]) -> str:
    """Every operator as a function, so that no rule of precedence matters."""
    if node.is_Symbol:
        return str(replaced.get(node.name, node.name))
    if isinstance(node, sympy.logic.boolalg.BooleanAtom):
        return str(bool(node)).lower()
    if node.is_Atom:
        return repr(float(node))
    kind = type(node).__name__
    if kind == "Piecewise":
        return f"piecewise({', '.join(_written(part, replaced) for p in node.args for part in p)})"
    first, *others = arguments = [_written(argument, replaced) for argument in node.args]
    if kind == "log":
        return f"log({others[0]}, {first})" if others else f"ln({first})"
    if kind == "sign":
        return f"piecewise(1, gt({first}, 0), -1, lt({first}, 0), 0)"
    return f"{_FUNCTIONS.get(kind, kind.lower())}({', '.join(arguments)})"
