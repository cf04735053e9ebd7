"""Writes a program as LLVM functions, which work on all lanes of its memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
from llvmlite import ir

from problems.compiler.arithmetic import Arithmetic, Operand
from problems.compiler.program import BackEnd, Call, Loop, Program

DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)
POINTER = DOUBLE.as_pointer()
#: LLVM may fuse a product with a sum, and multiply by a reciprocal. NaN and infinity stay intact.
FLAGS = ("contract", "arcp")


class LlvmCode(BackEnd[ir.Function]):
    def __init__(self, program: Program, lanes: int) -> None:
        super().__init__()
        self.program, self.module, self.lanes = program, ir.Module(), lanes

    def function_of(self, calls: Sequence[Call], name: str = "", tables: int = 1) -> ir.Function:
        """With several tables in a row, each takes a part while its code is still at hand."""
        function = new_function(self.module, [POINTER], name)
        b = ir.IRBuilder(function.append_basic_block())
        for call in calls:
            each = range(1 if call.spans_tables else tables)
            starts = ([t * self.program.rows + v.start for v in call.variables] for t in each)
            pointers = [
                [b.gep(function.args[0], [INTEGER(row * self.lanes)]) for row in rows]
                for rows in starts
            ]
            for part, arguments in product(self.parts(call.routine), pointers):
                b.call(part, arguments)
        b.ret_void()
        return function

    @contextmanager
    def new_part(self, arguments: int) -> Iterator[tuple[ir.Function, Arithmetic]]:
        function = new_function(self.module, [POINTER] * arguments)
        builder = ir.IRBuilder(function.append_basic_block())
        yield function, LlvmArithmetic(builder, self.lanes)
        builder.ret_void()
        function.finish()

    def loop(self, loop: Loop) -> ir.Function:
        return loop.in_llvm(self)

    def doubles(self, numbers: np.ndarray) -> ir.Value:
        return self.array(numbers, DOUBLE)

    def array(self, numbers: np.ndarray, kind: ir.Type) -> ir.Value:
        """A pointer to a constant copy."""
        content = bytearray(numbers.tobytes())
        as_bytes = ir.ArrayType(ir.IntType(8), len(content))
        array = ir.GlobalVariable(self.module, as_bytes, self.module.get_unique_name("array"))
        array.initializer, array.global_constant = as_bytes(content), True
        array.linkage, array.align = "internal", numbers.itemsize
        return array.bitcast(kind.as_pointer())


class LlvmArithmetic(Arithmetic):
    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        super().__init__()
        self.builder, self.lanes = builder, lanes
        self.vector, self.bits = ir.VectorType(DOUBLE, lanes), ir.VectorType(INTEGER, lanes)
        self.starts = [builder.bitcast(a, self.vector.as_pointer()) for a in builder.function.args]
        self._on_doubles = {"+": builder.fadd, "-": builder.fsub, "*": builder.fmul}
        self._on_bits = {"+": builder.add, "-": builder.sub, "<<": builder.shl, ">>": builder.lshr}

    def value(self, x: Operand) -> ir.Value:
        return x if isinstance(x, ir.Value) else self.vector([float(x)] * self.lanes)

    def load(self, argument: int, row: int) -> ir.Value:
        return self.builder.load(self.builder.gep(self.starts[argument], [INTEGER(row)]), align=8)

    def store(self, x: Operand, argument: int, row: int) -> None:
        place = self.builder.gep(self.starts[argument], [INTEGER(row)])
        self.builder.store(self.value(x), place, align=8)

    def binary(self, sign: str, a: Operand, b: Operand) -> ir.Value:
        return self._on_doubles[sign](self.value(a), self.value(b), flags=FLAGS)

    def neg(self, x: Operand) -> ir.Value:
        return self.builder.fneg(self.value(x))

    def div(self, a: Operand, b: Operand) -> ir.Value:
        return self.builder.fdiv(self.value(a), self.value(b), flags=FLAGS)

    def true_div(self, a: Operand, b: Operand) -> ir.Value:
        return self.builder.fdiv(self.value(a), self.value(b))

    def where(self, a: Operand, relation: str, b: Operand, yes: Operand, no: Operand) -> ir.Value:
        holds = self.builder.fcmp_ordered(relation, self.value(a), self.value(b))
        return self.builder.select(holds, self.value(yes), self.value(no))

    def on_bits(self, sign: str, a: Operand, b: Operand) -> ir.Value:
        def bits(x: Operand) -> ir.Value:
            return self.builder.bitcast(self.value(x), self.bits)

        other = bits(b) if sign in "+-" else self.bits([b] * self.lanes)
        return self.builder.bitcast(self._on_bits[sign](bits(a), other), self.vector)

    def built_in(self, name: str, *operands: Operand) -> ir.Value:
        name = {"fmin": "minnum", "fmax": "maxnum"}.get(name, name)
        function = self._declared(f"llvm.{name}.v{self.lanes}f64", self.vector, len(operands))
        return self.builder.call(function, list(map(self.value, operands)))

    def lane_by_lane(self, name: str, *operands: Operand) -> ir.Value:
        builder, result = self.builder, self.value(0.0)
        function = self._declared(name, DOUBLE, len(operands))
        # So it is called through a table of addresses. The linker reserves no room for a stub's.
        function.attributes.add("nonlazybind")
        for lane in map(INTEGER, range(self.lanes)):
            numbers = [builder.extract_element(self.value(x), lane) for x in operands]
            result = builder.insert_element(result, builder.call(function, numbers), lane)
        return result

    def entry(self, array: ir.Value, row: Operand) -> ir.Value:
        builder, result = self.builder, self.value(0.0)
        for lane in map(INTEGER, range(self.lanes)):
            place = builder.fptosi(builder.extract_element(self.value(row), lane), INTEGER)
            result = builder.insert_element(result, builder.load(builder.gep(array, [place])), lane)
        return result

    def _declared(self, name: str, kind: ir.Type, count: int) -> ir.Function:
        module, signature = self.builder.module, ir.FunctionType(kind, [kind] * count)
        return module.globals.get(name) or ir.Function(module, signature, name)


class Function(ir.Function):
    blocks: list[ir.Block]
    _body = ""

    def finish(self) -> None:
        """Keeps its text alone, as llvmlite's objects take a kilobyte for each instruction."""
        lines: list[str] = []
        self.descr_body(lines)
        self._body, self.blocks, self.scope = "".join(lines), [self.blocks[0]], None
        self.blocks[0].instructions = []

    def descr_body(self, lines: list[str]) -> None:
        if self._body:
            lines.append(self._body)
        else:
            super().descr_body(lines)


def new_function(module: ir.Module, arguments: Sequence[ir.Type], name: str = "") -> Function:
    """Only one with a name can be called from outside."""
    signature = ir.FunctionType(ir.VoidType(), arguments)
    function = Function(module, signature, name or module.get_unique_name("part"))
    function.linkage = "" if name else "internal"
    for argument in function.args:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")
    return function


@contextmanager
def counting(
    b: ir.IRBuilder, first: ir.Value, goes_on: Callable[[ir.Value], ir.Value]
) -> Iterator[ir.Value]:
    """A loop up from `first`. Afterwards the index is the first that did not go on."""
    before = b.block
    test, body, after = (b.append_basic_block() for _ in range(3))
    b.branch(test)
    b.position_at_end(test)
    index = b.phi(INTEGER)
    index.add_incoming(first, before)
    b.cbranch(goes_on(index), body, after)
    b.position_at_end(body)
    yield index
    index.add_incoming(b.add(index, INTEGER(1)), b.block)
    b.branch(test)
    b.position_at_end(after)


@contextmanager
def repeated(b: ir.IRBuilder, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
    """Counts from zero. Unlike `counting` it runs at least once, so its values outlive it."""
    before, body = b.block, b.append_basic_block()
    b.branch(body)
    b.position_at_end(body)
    index = b.phi(INTEGER)
    index.add_incoming(INTEGER(0), before)
    yield index
    index.add_incoming(following := b.add(index, INTEGER(step)), b.block)
    b.cbranch(b.icmp_signed("<", following, stop), body, after := b.append_basic_block())
    b.position_at_end(after)
