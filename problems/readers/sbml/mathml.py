"""Writes libSBML's expression trees in the language of problem files. True is 1, and false 0."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from problems.errors import InputError, import_extra
from problems.formulas.expressions import MAX_LENGTH

_SAME = ("exp", "abs", "floor", "factorial", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan"}
_TEMPLATES = {
    **{name: f"{name}({{0}})" for name in _SAME},
    **{f"arc{name}": f"a{name}({{0}})" for name in _SAME[4:]},
    **{f"{a}{h}": f"(1 / {b}{h}({{0}}))" for a, b in _RECIPROCALS.items() for h in ("", "h")},
    **{f"arc{a}{h}": f"a{b}{h}(1 / {{0}})" for a, b in _RECIPROCALS.items() for h in ("", "h")},
    "arccot": f"(where(-{{0}}, -1, 1) * {math.pi / 2!r} - atan({{0}}))",
    "ceiling": "ceil({0})",
    "ln": "log({0})",
    "log": "(log({1}) / log({0}))",
    "root": "({1} ^ (1 / {0}))",
    "power": "({0} ^ {1})",
    "divide": "({0} / {1})",
    "rem": "where({0}, mod({0}, abs({1})), -mod(-{0}, abs({1})))",
    "quotient": "where({0} / {1}, floor({0} / {1}), ceil({0} / {1}))",
    "true": "1",
    "false": "0",
    "pi": repr(math.pi),
    "e": repr(math.e),
    "avogadro": "6.02214179e23",
    "time": "t",
}
_RELATIONS = {
    "gt": "step({0} - {1})",
    "lt": "step({1} - {0})",
    "geq": "(1 - step({1} - {0}))",
    "leq": "(1 - step({0} - {1}))",
    "neq": "step(abs({0} - {1}))",
    "eq": "(1 - step(abs({0} - {1})))",
}
_LOGIC: dict[str, Callable[[list[str]], str]] = {
    "and": lambda xs: _joined(" * ", xs, "1"),
    "or": lambda xs: f"step({_joined(' + ', xs, '0')})",
    "xor": lambda xs: f"mod({_joined(' + ', xs, '0')}, 2)",
    "not": lambda xs: f"(1 - {xs[0]})",
    "implies": lambda xs: f"step(1 - {xs[0]} + {xs[1]})",
}
_REFUSED = {"delay": "delays", "rate_of": "uses of rateOf"}


def unsupported(feature: str) -> InputError:
    return InputError(f"it has {feature}, which stiffbench does not model.")


class MathWriter:
    """Every text that it returns can stand beside any operator."""

    def __init__(self, functions: Mapping[str, Any], name_of: Callable[[str], str]) -> None:
        self.functions = functions
        self.name_of = name_of
        constants = vars(import_extra("libsbml", "sbml"))
        groups = ("FUNCTION_", "RELATIONAL_", "LOGICAL_", "CONSTANT_", "NAME_", "")
        self.kinds = {
            value: name.removeprefix(f"AST_{group}").lower()
            for group in reversed(groups)
            for name, value in constants.items()
            if name.startswith(f"AST_{group}") and not name.startswith("AST_TYPECODE")
        }

    def text(self, node: Any, scope: Mapping[str, str]) -> str:
        """`scope` has the local names: a reaction's parameters, or a function's arguments."""
        if node.isNumber():
            return number_text(node.getValue())
        kind = self.kinds.get(node.getType(), "")
        if kind == "name":
            return scope.get(node.getName()) or self.name_of(node.getName())
        children = self._operands(node, kind)
        arguments = [self.text(child, scope) for child in children]
        text = self._applied(node, kind, arguments)
        if len(text) > MAX_LENGTH:
            raise InputError(f"written out, a formula is over {MAX_LENGTH:,} characters.")
        return text

    def _operands(self, node: Any, kind: str) -> list[Any]:
        """Long sums and products often come as nested pairs."""
        found, waiting = [], [node]
        while waiting:
            current = waiting.pop()
            if current is node or (
                kind in ("plus", "times") and current.getType() == node.getType()
            ):
                waiting += [current.getChild(i) for i in reversed(range(current.getNumChildren()))]
            else:
                found.append(current)
        return found

    def _applied(self, node: Any, kind: str, arguments: list[str]) -> str:
        if kind in _TEMPLATES:
            return _TEMPLATES[kind].format(*arguments)
        if kind in _RELATIONS:
            return _joined(" * ", [_RELATIONS[kind].format(*p) for p in pairwise(arguments)], "1")
        if kind in _LOGIC:
            return _LOGIC[kind](list(map(truth, arguments)))
        match kind:
            case "plus":
                return _joined(" + ", arguments, "0")
            case "times":
                return _joined(" * ", arguments, "1")
            case "minus":
                return f"({' - '.join(arguments)})" if arguments[1:] else f"(-{arguments[0]})"
            case "max" | "min" if arguments:
                return f"{kind}({', '.join(arguments)})" if arguments[1:] else arguments[0]
            case "piecewise" if arguments:
                return _piecewise(arguments)
            case "function":
                return self._called(node.getName(), arguments)
        raise unsupported(_REFUSED.get(kind) or f"the MathML element {node.getName() or kind}")

    def _called(self, name: str, arguments: Sequence[str]) -> str:
        function = self.functions.get(name)
        if function is None or function.getBody() is None:
            raise InputError(f"the function {name} has no definition; add one.")
        names = [function.getArgument(i).getName() for i in range(function.getNumArguments())]
        return self.text(function.getBody(), dict(zip(names, arguments, strict=False)))


def number_text(value: float) -> str:
    if not math.isfinite(value):
        raise unsupported(f"the number {value}")
    return f"({value!r})" if math.copysign(1, value) < 0 else repr(value)


def _joined(operator: str, terms: Sequence[str], empty: str) -> str:
    return f"({operator.join(terms)})" if terms[1:] else terms[0] if terms else empty


def truth(text: str) -> str:
    """Any number but zero is true."""
    return text if text.startswith("step(") else f"step(abs({text}))"


def _piecewise(arguments: Sequence[str]) -> str:
    text = arguments[-1] if len(arguments) % 2 else f"undefined({arguments[-1]})"
    for value, condition in reversed(list(zip(arguments[::2], arguments[1::2], strict=False))):
        text = f"where({truth(condition)}, {value}, {text})"
    return text
