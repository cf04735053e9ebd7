"""Writes a formula's instructions as LLVM text, as llvmlite's objects are slow and large."""

import struct

from llvmlite import ir

from problems.compiler.arithmetic import Arithmetic, Operand

#: LLVM may fuse a product with a sum, and multiply by a reciprocal. NaN and infinity stay intact.
FLAGS = ("contract", "arcp")
ON_DOUBLES = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
ON_BITS = {"+": "add", "-": "sub", "<<": "shl", ">>": "lshr"}
RELATIONS = {"<": "olt", "<=": "ole", "==": "oeq", ">": "ogt"}


class LlvmArithmetic(Arithmetic):
    """A value is the name of a register."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        super().__init__()
        self.module, self.lanes, self.lines = function.module, lanes, list[str]()
        self.vector, self.bits = f"<{lanes} x double>", f"<{lanes} x i64>"
        self.starts = [argument.get_reference() for argument in function.args]

    def load(self, argument: int, row: int) -> str:
        return self._named(f"load {self.vector}, ptr {self._place(argument, row)}, align 8")

    def store(self, x: Operand, argument: int, row: int) -> None:
        self.lines.append(f"store {self._typed(x)}, ptr {self._place(argument, row)}, align 8")

    def binary(self, sign: str, a: Operand, b: Operand) -> str:
        return self._named(f"{ON_DOUBLES[sign]} {' '.join(FLAGS)} {self._typed(a)}, {_value(b)}")

    def neg(self, x: Operand) -> str:
        return self._named(f"fneg {self._typed(x)}")

    def div(self, a: Operand, b: Operand) -> str:
        return self.binary("/", a, b)

    def true_div(self, a: Operand, b: Operand) -> str:
        return self._named(f"fdiv {self._typed(a)}, {_value(b)}")

    def where(self, a: Operand, relation: str, b: Operand, yes: Operand, no: Operand) -> str:
        holds = self._named(f"fcmp {RELATIONS[relation]} {self._typed(a)}, {_value(b)}")
        choices = f"{self._typed(yes)}, {self._typed(no)}"
        return self._named(f"select <{self.lanes} x i1> {holds}, {choices}")

    def on_bits(self, sign: str, a: Operand, b: Operand) -> str:
        def bits(x: Operand) -> str:
            return self._named(f"bitcast {self._typed(x)} to {self.bits}")

        other = bits(b) if sign in "+-" else f"splat (i64 {b})"
        result = self._named(f"{ON_BITS[sign]} {self.bits} {bits(a)}, {other}")
        return self._named(f"bitcast {self.bits} {result} to {self.vector}")

    def built_in(self, name: str, *operands: Operand) -> str:
        name = {"fmin": "minnum", "fmax": "maxnum"}.get(name, name)
        kind = ir.VectorType(ir.DoubleType(), self.lanes)
        function = self._declared(f"llvm.{name}.v{self.lanes}f64", kind, len(operands))
        return self._called(function, list(map(self._typed, operands)))

    def lane_by_lane(self, name: str, *operands: Operand) -> str:
        function, result = self._declared(name, ir.DoubleType(), len(operands)), _value(0.0)
        # So it is called through a table of addresses. The linker reserves no room for a stub's.
        function.attributes.add("nonlazybind")
        for lane in range(self.lanes):
            numbers = [f"double {self._lane(x, lane)}" for x in operands]
            result = self._with_lane(result, lane, self._called(function, numbers))
        return result

    def entry(self, array: ir.Value, row: Operand) -> str:
        start, result = array.get_reference(), _value(0.0)
        for lane in range(self.lanes):
            index = self._named(f"fptosi double {self._lane(row, lane)} to i64")
            place = self._named(f"getelementptr double, ptr {start}, i64 {index}")
            result = self._with_lane(result, lane, self._named(f"load double, ptr {place}"))
        return result

    def _named(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%v{len(self.lines)}')} = {instruction}")
        return name

    def _typed(self, x: Operand) -> str:
        return f"{self.vector} {_value(x)}"

    def _place(self, argument: int, row: int) -> str:
        return self._named(f"getelementptr {self.vector}, ptr {self.starts[argument]}, i64 {row}")

    def _lane(self, x: Operand, lane: int) -> str:
        return self._named(f"extractelement {self._typed(x)}, i64 {lane}")

    def _with_lane(self, vector: str, lane: int, number: str) -> str:
        return self._named(f"insertelement {self._typed(vector)}, double {number}, i64 {lane}")

    def _called(self, function: ir.Function, arguments: list[str]) -> str:
        kind, name = function.ftype.return_type, function.get_reference()
        return self._named(f"call {kind} {name}({', '.join(arguments)})")

    def _declared(self, name: str, kind: ir.Type, count: int) -> ir.Function:
        signature = ir.FunctionType(kind, [kind] * count)
        return self.module.globals.get(name) or ir.Function(self.module, signature, name)


def _value(x: Operand) -> str:
    """A number is written by its bits, which is exact, and holds for infinity and NaN."""
    return x if isinstance(x, str) else f"splat (double 0x{struct.pack('>d', x).hex()})"
