"""Parses rate expressions into SymPy. The text is never evaluated as Python."""

import math
import re
from collections.abc import Callable, Container, Iterator, Mapping
from functools import reduce

import sympy

from problems.errors import InputError, unknown_name
from problems.formulas.functions import (
    SMOOTH,
    TIME,
    Exp,
    Factorial,
    Floor,
    Larger,
    Step,
    Undefined,
    Where,
    number,
    size,
)

MAX_LENGTH = 100_000
MAX_DEPTH = 50

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*|\[[^\[\]]+\])"
    r"|(?P<sign>\*\*|\S)"
)
#: A name such as O(1D) or H+ needs no brackets where an operator, or nothing, follows it.
_CHEMICAL_NAME = re.compile(r"\w+(?:\(\w+\)\w*)*[-+]{0,3}")
_AFTER_A_NAME = re.compile(r"\s*(?:$|[-+*/^),])")
_CONSTANTS = {"t": TIME, "pi": number(math.pi)}


def _floor(x: sympy.Expr) -> sympy.Expr:
    # A quotient of logarithms can fall just short of a whole number, as log10(1000) does.
    return Floor(x + number(1e-13) if x.has(sympy.log) else x)


#: name -> (number of arguments, or None for two or more; the function)
_FUNCTIONS: dict[str, tuple[int | None, Callable[..., sympy.Expr]]] = {
    **{name: (1, getattr(sympy, name)) for name in SMOOTH},
    "exp": (1, Exp),
    "log10": (1, lambda x: sympy.log(x) / sympy.log(number(10))),
    "sqrt": (1, lambda x: x ** number(0.5)),
    "abs": (1, size),
    "floor": (1, _floor),
    "ceil": (1, lambda x: -_floor(-x)),
    "factorial": (1, Factorial),
    "where": (3, Where),
    "undefined": (1, Undefined),
    "mod": (2, lambda x, period: x - period * Floor(x / period)),
    "min": (None, lambda *xs: -reduce(Larger, [-x for x in xs])),
    "max": (None, lambda *xs: reduce(Larger, xs)),
    "step": (1, Step),
}


def parse_expression(text: str | float, names: Mapping[str, sympy.Expr]) -> sympy.Expr:
    """`names` maps each species and parameter to what it stands for."""
    if not isinstance(text, str):
        return number(text)
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is over {MAX_LENGTH:,} characters; shorten it.")
    try:
        return _Parser(text, names).whole()
    except ZeroDivisionError:
        raise InputError(f"'{text}' divides by zero.") from None


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    # A whole exponent is defined for a negative base too, and has a derivative at zero.
    if exponent.is_Number and abs(exponent) <= 100 and float(exponent).is_integer():
        return base ** int(exponent)
    return base**exponent


def _tokens(text: str, names: Container[str]) -> Iterator[tuple[str | None, str]]:
    position = 0
    while match := _TOKEN.search(text, position):
        start, position = match.span()
        if match.lastgroup == "name" and (longest := _CHEMICAL_NAME.match(text, start)):
            ends = range(longest.end(), max(position, longest.end() - 4), -1)
            fits = (e for e in ends if text[start:e] in names and _AFTER_A_NAME.match(text, e))
            position = next(fits, position)
        yield match.lastgroup, text[start:position]


class _Parser:
    """Recursive descent: sum > product > signed > atom, with powers binding to the right."""

    def __init__(self, text: str, names: Mapping[str, sympy.Expr]) -> None:
        self.text = text
        self.names = names
        self.tokens = list(_tokens(text, names))[::-1]
        self.depth = 0

    def whole(self) -> sympy.Expr:
        value = self.sum()
        if self.tokens:
            raise self.expected("an operator such as *")
        return value

    def sum(self) -> sympy.Expr:
        terms = [self.product()]
        while sign := self.take("+", "-"):
            terms.append(self.product() if sign == "+" else -self.product())
        return self.finite(sympy.Add(*terms))

    def product(self) -> sympy.Expr:
        factors = [self.signed()]
        while sign := self.take("*", "/"):
            factors.append(self.signed() if sign == "*" else 1 / self.signed())
        value = self.finite(sympy.Mul(*factors))
        return number(float(value)) if value.is_Number else value  # 147 / 49 is 3, to the last bit

    def signed(self) -> sympy.Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"the expression nests deeper than {MAX_DEPTH} levels; flatten it.")
        if sign := self.take("+", "-"):
            value = self.signed() if sign == "+" else -self.signed()
        else:
            value = self.finite(self.atom())
            if self.take("**", "^"):
                value = self.finite(power(value, self.signed()))
        self.depth -= 1
        return value

    def atom(self) -> sympy.Expr:
        if self.take("("):
            value = self.sum()
            self.close()
            return value
        if not self.tokens or self.tokens[-1][0] == "sign":
            raise self.expected("a number or a name")
        kind, word = self.tokens.pop()
        if kind == "number":
            return number(float(word.lower().replace("d", "e")))
        if self.take("("):
            return self.call(word)
        name = word.strip("[] ")
        if name in self.names:
            return self.names[name]
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if not self.names:
            raise InputError(f"expected a number, not '{self.text:.60}'.")
        error = unknown_name("species or parameter", name, self.names)
        raise InputError(f"{error} Declare it under [species] or [parameters].")

    def call(self, name: str) -> sympy.Expr:
        if name.lower() not in _FUNCTIONS:
            raise unknown_name("function", name, _FUNCTIONS)
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        self.close()
        count, function = _FUNCTIONS[name.lower()]
        if (len(arguments) != count) if count else not 2 <= len(arguments) <= MAX_DEPTH:
            wanted = count or f"2 to {MAX_DEPTH}"
            raise InputError(f"{name}() takes {wanted} argument(s) in '{self.text}'.")
        return function(*arguments)

    def take(self, *signs: str) -> str | None:
        return self.tokens.pop()[1] if self.tokens and self.tokens[-1][1] in signs else None

    def close(self) -> None:
        if not self.take(")"):
            raise self.expected("')'")

    def expected(self, what: str) -> InputError:
        found = f"'{self.tokens[-1][1]}'" if self.tokens else "the end"
        return InputError(f"expected {what} but found {found} in '{self.text}'.")

    def finite(self, value: sympy.Expr) -> sympy.Expr:
        """Checked at every level, so that 9^9^9^9 stops before it grows."""
        constant = value.as_coeff_Mul()[0]
        if value.has(sympy.zoo, sympy.nan, sympy.I) or not math.isfinite(float(constant)):
            raise InputError(f"'{self.text}' is not a finite real number.")
        return value
