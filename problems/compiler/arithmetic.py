"""CasADi's operations as LLVM instructions on vectors of doubles."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import casadi
from llvmlite import ir

DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)
#: LLVM may fuse a product with a sum, and multiply by a reciprocal. NaN and infinity stay intact.
FLAGS = ("contract", "arcp")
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

#: A vector, or a number for all of its lanes.
Operand: TypeAlias = ir.Value | float


class Arithmetic:
    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.vector, self.bits = ir.VectorType(DOUBLE, lanes), ir.VectorType(INTEGER, lanes)
        self.add, self.sub, self.mul, self.div = (
            partial(self._binary, emit)
            for emit in (builder.fadd, builder.fsub, builder.fmul, builder.fdiv)
        )
        operations: dict[str, Callable[..., ir.Value]] = {
            "add": self.add,
            "sub": self.sub,
            "mul": self.mul,
            "div": self.div,
            "neg": lambda x: builder.fneg(self.value(x)),
            "twice": lambda x: self.add(x, x),
            "sq": lambda x: self.mul(x, x),
            "inv": lambda x: self.div(1.0, x),
            "lt": lambda a, b: self.where(a, "<", b, 1.0, 0.0),
            "le": lambda a, b: self.where(a, "<=", b, 1.0, 0.0),
            "eq": lambda a, b: self.where(a, "==", b, 1.0, 0.0),
            "ne": lambda a, b: self.where(a, "==", b, 0.0, 1.0),
            "not": lambda x: self.where(x, "==", 0.0, 1.0, 0.0),
            "if_else_zero": lambda condition, x: self.where(condition, "==", 0.0, 0.0, x),
            "sign": lambda x: self.where(x, ">", 0.0, 1.0, self.where(x, "<", 0.0, -1.0, x)),
            "fmin": partial(self._intrinsic, "minnum"),
            "fmax": partial(self._intrinsic, "maxnum"),
            "exp": self.exp,
            "log": self.log,
            "pow": partial(self._lane_by_lane, "pow"),
            "constpow": partial(self._lane_by_lane, "pow"),
            **{name: partial(self._intrinsic, name) for name in ("sqrt", "fabs", "floor", "ceil")},
            **{name: partial(self._lane_by_lane, name) for name in FROM_LIBM},
        }
        self.by_code = {getattr(casadi, f"OP_{name.upper()}"): f for name, f in operations.items()}

    def true_div(self, a: Operand, b: Operand) -> ir.Value:
        """Never by a reciprocal, with which 147 / 49 falls short of 3."""
        return self.builder.fdiv(self.value(a), self.value(b))

    def value(self, x: Operand) -> ir.Value:
        return x if isinstance(x, ir.Value) else self.vector([float(x)] * self.lanes)

    def where(self, a: Operand, relation: str, b: Operand, yes: Operand, no: Operand) -> ir.Value:
        """No relation holds for NaN."""
        holds = self.builder.fcmp_ordered(relation, self.value(a), self.value(b))
        return self.builder.select(holds, self.value(yes), self.value(no))

    # LLVM would call the C library once per lane, which takes most of a gas's time.
    def exp(self, x: Operand) -> ir.Value:
        """2^n exp(r), with |r| at most half of log 2. It is zero below the normal doubles."""
        rounded = self.add(self.mul(x, 1 / math.log(2)), ROUNDER)
        n = self.sub(rounded, ROUNDER)
        r = self.sub(self.sub(x, self.mul(n, LOG_2[0])), self.mul(n, LOG_2[1]))
        series = self._polynomial(r, [1 / math.factorial(k) for k in range(13)])
        exponent = self.builder.shl(self._bits(rounded), self._whole(52))
        result = self._double(self.builder.add(self._bits(series), exponent))
        return self.where(
            x, "<=", 709.7, self.where(x, "<", -708.0, 0.0, result), self.mul(x, math.inf)
        )

    def log(self, x: Operand) -> ir.Value:
        """n log 2 + log m, with m within a factor of the root of 2 from 1."""
        builder = self.builder
        is_tiny = self.where(x, "<", 2.0**-1022, 64.0, 0.0)
        bits = self._bits(self.where(x, "<", 2.0**-1022, self.mul(x, 2.0**64), x))
        shift = builder.sub(self._bits(1.0), self._bits(math.sqrt(0.5)))
        biased = builder.lshr(builder.add(bits, shift), self._whole(52))
        exponent = builder.sub(builder.shl(biased, self._whole(52)), self._bits(1.0))
        m = self._double(builder.sub(bits, exponent))
        n = self.sub(self._double(builder.add(biased, self._bits(ROUNDER))), ROUNDER + 1023)
        s = self.div(self.sub(m, 1.0), self.add(m, 1.0))
        series = self.mul(s, self._polynomial(self.mul(s, s), [2 / k for k in range(1, 21, 2)]))
        result = self.add(self.mul(self.sub(n, is_tiny), math.log(2)), series)
        otherwise = self.where(x, "==", 0.0, -math.inf, math.nan)
        return self.where(x, ">", 0.0, self.where(x, "<", math.inf, result, x), otherwise)

    def _polynomial(self, x: Operand, coefficients: list[float]) -> ir.Value:
        """By Estrin's scheme, whose products need not wait for each other."""
        terms: list[Operand] = list(coefficients)
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [
                *(self.add(a, self.mul(b, x)) for a, b in pairs),
                *terms[len(terms) // 2 * 2 :],
            ]
            x = self.mul(x, x)
        return self.value(terms[0])

    def _binary(self, emit: Callable[..., ir.Value], a: Operand, b: Operand) -> ir.Value:
        return emit(self.value(a), self.value(b), flags=FLAGS)

    def _intrinsic(self, name: str, *operands: Operand) -> ir.Value:
        function = self._declared(f"llvm.{name}.v{self.lanes}f64", self.vector, len(operands))
        return self.builder.call(function, list(map(self.value, operands)))

    def _lane_by_lane(self, name: str, *operands: Operand) -> ir.Value:
        builder, result = self.builder, self.value(0.0)
        function = self._declared(name, DOUBLE, len(operands))
        # So it is called through a table of addresses. The linker reserves no room for a stub's.
        function.attributes.add("nonlazybind")
        for lane in map(INTEGER, range(self.lanes)):
            numbers = [builder.extract_element(self.value(x), lane) for x in operands]
            result = builder.insert_element(result, builder.call(function, numbers), lane)
        return result

    def _declared(self, name: str, kind: ir.Type, count: int) -> ir.Function:
        module, signature = self.builder.module, ir.FunctionType(kind, [kind] * count)
        return module.globals.get(name) or ir.Function(module, signature, name)

    def _bits(self, x: Operand) -> ir.Value:
        return self.builder.bitcast(self.value(x), self.bits)

    def _double(self, bits: ir.Value) -> ir.Value:
        return self.builder.bitcast(bits, self.vector)

    def _whole(self, number: int) -> ir.Value:
        return self.bits([number] * self.lanes)
