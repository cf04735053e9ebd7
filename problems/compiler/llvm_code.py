"""Writes a program as LLVM functions, which work on all lanes of its memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
from llvmlite import ir

from problems.compiler.arithmetic import Arithmetic
from problems.compiler.llvm_arithmetic import LlvmArithmetic
from problems.compiler.program import BackEnd, Call, Loop, Program

DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)
POINTER = DOUBLE.as_pointer()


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
        yield function, (arithmetic := LlvmArithmetic(function, self.lanes))
        # A block only ever prints its instructions, so text will do for them.
        function.append_basic_block().instructions = ["\n".join([*arithmetic.lines, "ret void"])]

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


def new_function(module: ir.Module, arguments: Sequence[ir.Type], name: str = "") -> ir.Function:
    """Only one with a name can be called from outside."""
    signature = ir.FunctionType(ir.VoidType(), arguments)
    function = ir.Function(module, signature, name or module.get_unique_name("part"))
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
