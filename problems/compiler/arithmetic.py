"""CasADi's operations on vectors of doubles, from the few that each back end supplies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import casadi

#: log 2 in two parts, of which the first times any exponent is exact.
LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
#: Adding this rounds a double to a whole number, and leaves that in its lowest bits.
ROUNDER = 1.5 * 2.0**52
FROM_LIBM = (
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
)

BUILT_IN = ("fmin", "fmax", "sqrt", "fabs", "floor", "ceil")

#: A back end's name for a vector.
Value: TypeAlias = Any
#: A vector, or a number for all of its lanes.
Operand: TypeAlias = Any


class Arithmetic(ABC):
    """Writes the instructions of one function, whose arguments point to rows of vectors."""

    def __init__(self) -> None:
        self.add, self.sub, self.mul = (partial(self.binary, sign) for sign in "+-*")
        operations: dict[str, Callable[..., Value]] = {
            "add": self.add,
            "sub": self.sub,
            "mul": self.mul,
            "div": self.div,
            "neg": self.neg,
            "twice": lambda x: self.add(x, x),
            "sq": lambda x: self.mul(x, x),
            "inv": lambda x: self.true_div(1.0, x),
            "lt": lambda a, b: self.where(a, "<", b, 1.0, 0.0),
            "le": lambda a, b: self.where(a, "<=", b, 1.0, 0.0),
            "eq": lambda a, b: self.where(a, "==", b, 1.0, 0.0),
            "ne": lambda a, b: self.where(a, "==", b, 0.0, 1.0),
            "not": lambda x: self.where(x, "==", 0.0, 1.0, 0.0),
            "if_else_zero": lambda condition, x: self.where(condition, "==", 0.0, 0.0, x),
            "sign": lambda x: self.where(x, ">", 0.0, 1.0, self.where(x, "<", 0.0, -1.0, x)),
            "exp": self.exp,
            "log": self.log,
            "pow": partial(self.lane_by_lane, "pow"),
            "constpow": partial(self.lane_by_lane, "pow"),
            **{name: partial(self.built_in, name) for name in BUILT_IN},
            **{name: partial(self.lane_by_lane, name) for name in FROM_LIBM},
        }
        self.by_code = {getattr(casadi, f"OP_{name.upper()}"): f for name, f in operations.items()}

    @abstractmethod
    def load(self, argument: int, row: int) -> Value: ...

    @abstractmethod
    def store(self, x: Operand, argument: int, row: int) -> None: ...

    @abstractmethod
    def binary(self, sign: str, a: Operand, b: Operand) -> Value:
        """A product may be fused with a sum. NaN and infinity stay intact."""

    @abstractmethod
    def neg(self, x: Operand) -> Value: ...

    @abstractmethod
    def div(self, a: Operand, b: Operand) -> Value:
        """It may multiply by a reciprocal."""

    @abstractmethod
    def true_div(self, a: Operand, b: Operand) -> Value:
        """Never by a reciprocal, with which 147 / 49 falls short of 3."""

    @abstractmethod
    def where(self, a: Operand, relation: str, b: Operand, yes: Operand, no: Operand) -> Value:
        """No relation holds for NaN."""

    @abstractmethod
    def on_bits(self, sign: str, a: Operand, b: Operand) -> Value:
        """`+` or `-` on the bits as whole numbers, or `<<` or `>>` by `b` places."""

    @abstractmethod
    def built_in(self, name: str, *operands: Operand) -> Value:
        """What C's function of this name does."""

    @abstractmethod
    def lane_by_lane(self, name: str, *operands: Operand) -> Value:
        """By the C library."""

    @abstractmethod
    def entry(self, array: Any, row: Operand) -> Value:
        """Of an array that the back end has stored. Each lane's `row` lies within it."""

    # A call of the C library for each lane would take most of a gas's time.
    def exp(self, x: Operand) -> Value:
        """2^n exp(r), with |r| at most half of log 2. It is zero below the normal doubles."""
        rounded = self.add(self.mul(x, 1 / math.log(2)), ROUNDER)
        n = self.sub(rounded, ROUNDER)
        r = self.sub(self.sub(x, self.mul(n, LOG_2[0])), self.mul(n, LOG_2[1]))
        series = self._polynomial(r, [1 / math.factorial(k) for k in range(13)])
        result = self.on_bits("+", series, self.on_bits("<<", rounded, 52))
        return self.where(
            x, "<=", 709.7, self.where(x, "<", -708.0, 0.0, result), self.mul(x, math.inf)
        )

    def log(self, x: Operand) -> Value:
        """n log 2 + log m, with m within a factor of the root of 2 from 1."""
        on_bits = self.on_bits
        is_tiny = self.where(x, "<", 2.0**-1022, 64.0, 0.0)
        normal = self.where(x, "<", 2.0**-1022, self.mul(x, 2.0**64), x)
        biased = on_bits(">>", on_bits("+", normal, on_bits("-", 1.0, math.sqrt(0.5))), 52)
        m = on_bits("-", normal, on_bits("-", on_bits("<<", biased, 52), 1.0))
        n = self.sub(on_bits("+", biased, ROUNDER), ROUNDER + 1023)
        s = self.true_div(self.sub(m, 1.0), self.add(m, 1.0))
        series = self.mul(s, self._polynomial(self.mul(s, s), [2 / k for k in range(1, 21, 2)]))
        result = self.add(self.mul(self.sub(n, is_tiny), math.log(2)), series)
        otherwise = self.where(x, "==", 0.0, -math.inf, math.nan)
        return self.where(x, ">", 0.0, self.where(x, "<", math.inf, result, x), otherwise)

    def _polynomial(self, x: Operand, coefficients: list[float]) -> Value:
        """By Estrin's scheme, whose products need not wait for each other."""
        terms: list[Operand] = list(coefficients)
        while len(terms) > 2:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [
                *(self.add(a, self.mul(b, x)) for a, b in pairs),
                *terms[len(terms) // 2 * 2 :],
            ]
            x = self.mul(x, x)
        return self.add(terms[0], self.mul(terms[1], x))
