"""Turns CasADi formulas into LLVM functions, which work on all lanes of a block of memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import casadi
from llvmlite import ir

from problems.compiler.arithmetic import DOUBLE, INTEGER, Arithmetic

POINTER = DOUBLE.as_pointer()
#: LLVM's time grows faster than a function's length, so long ones are cut into parts.
PART_LENGTH = 600
#: The last bit of an operand can change these by one.
JUMPS = {casadi.OP_FLOOR, casadi.OP_CEIL, casadi.OP_LT, casadi.OP_LE, casadi.OP_EQ, casadi.OP_NE}

#: From a column of symbols per input to a column of expressions, or several.
Formula = Callable[..., Any]


class Call(NamedTuple):
    """Of each part in turn, with a pointer to each variable."""

    parts: Sequence[ir.Function]
    variables: Sequence[range]


class Program:
    """Memory is a table with a column per lane, and a variable is a range of its rows."""

    def __init__(self, lanes: int) -> None:
        self.module, self.lanes, self.rows = ir.Module(), lanes, 0
        self._compiled: dict[Formula, tuple[list[ir.Function], range]] = {}
        self.calls: list[Call] = []

    def variable(self, size: int) -> range:
        self.rows += size
        return range(self.rows - size, self.rows)

    def assign(self, outputs: Sequence[range], formula: Formula, *inputs: range) -> None:
        """No output may be an input. A formula that is used again shares its code."""
        if formula not in self._compiled:
            symbols = [casadi.SX.sym("x", len(variable)) for variable in inputs]
            results = formula(*symbols)
            columns = [casadi.densify(c) for c in (results if len(outputs) > 1 else [results])]
            assert [c.numel() for c in columns] == list(map(len, outputs))
            traced = casadi.Function("formula", symbols, columns, {"cse": True})
            scratch = self.variable(traced.sz_w())
            self._compiled[formula] = self._parts(traced), scratch
        parts, scratch = self._compiled[formula]
        self.call(parts, *inputs, *outputs, scratch)

    def call(self, functions: Sequence[ir.Function], *variables: range) -> None:
        self.calls.append(Call(functions, variables))

    @cached_property
    def function(self) -> ir.Function:
        """All of the calls, as a function of the memory."""
        return self.function_of(self.calls)

    def function_of(self, calls: Sequence[Call], name: str = "", tables: int = 1) -> ir.Function:
        """With several tables in a row, each takes a part while its code is still at hand."""
        function = new_function(self.module, [POINTER], name)
        b = ir.IRBuilder(function.append_basic_block())
        for parts, variables in calls:
            starts = ([t * self.rows + v.start for v in variables] for t in range(tables))
            pointers = [
                [b.gep(function.args[0], [INTEGER(row * self.lanes)]) for row in rows]
                for rows in starts
            ]
            for part, arguments in product(parts, pointers):
                b.call(part, arguments)
        b.ret_void()
        return function

    def _parts(self, traced: casadi.Function) -> list[ir.Function]:
        """Each takes the inputs, the outputs, and scratch rows for what a later part needs."""
        count = traced.n_instructions()
        codes = list(map(traced.instruction_id, range(count)))
        # CasADi reuses its slots; here an operand is named by the instruction that made it.
        operands, made_by, last_use = [], dict[int, int](), list(range(count))
        for index, code in enumerate(codes):
            slots = (
                []
                if code in (casadi.OP_INPUT, casadi.OP_CONST)
                else traced.instruction_input(index)
            )
            operands.append([made_by[slot] for slot in slots])
            for operand in operands[index]:
                last_use[operand] = index
            if code != casadi.OP_OUTPUT:
                made_by[traced.instruction_output(index)[0]] = index

        before_jumps = set[int]()
        for index in reversed(range(count)):
            if codes[index] in JUMPS or index in before_jumps:
                before_jumps.update(operands[index])

        def part(indices: range) -> ir.Function:
            function = new_function(self.module, [POINTER] * (traced.n_in() + traced.n_out() + 1))
            builder = ir.IRBuilder(function.append_basic_block())
            arithmetic, values = Arithmetic(builder, self.lanes), dict[int, ir.Value]()
            starts = [builder.bitcast(arg, arithmetic.vector.as_pointer()) for arg in function.args]

            def address(argument: int, row: int) -> ir.Value:
                return builder.gep(starts[argument], [INTEGER(row)])

            def fetch(index: int) -> ir.Value:
                if codes[index] == casadi.OP_CONST:
                    return arithmetic.value(traced.instruction_constant(index))
                if index not in values:
                    is_input = codes[index] == casadi.OP_INPUT
                    place = (
                        traced.instruction_input(index)
                        if is_input
                        else (-1, *traced.instruction_output(index))
                    )
                    values[index] = builder.load(address(*place), align=8)
                return values[index]

            for index in indices:
                given = list(map(fetch, operands[index]))
                if codes[index] == casadi.OP_OUTPUT:
                    output, row = traced.instruction_output(index)
                    builder.store(given[0], address(traced.n_in() + output, row), align=8)
                elif given:
                    is_exact = codes[index] == casadi.OP_DIV and index in before_jumps
                    apply = arithmetic.true_div if is_exact else arithmetic.by_code[codes[index]]
                    values[index] = apply(*given)
                    if last_use[index] >= indices.stop:
                        slot = address(-1, *traced.instruction_output(index))
                        builder.store(values[index], slot, align=8)
            builder.ret_void()
            function.finish()
            return function

        return [part(range(count)[i : i + PART_LENGTH]) for i in range(0, count, PART_LENGTH)]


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
