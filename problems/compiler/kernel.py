"""Machine code that works on the rows of some arrays, a row in each lane."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from problems.compiler.llvm_code import INTEGER, LlvmCode, new_function
from problems.compiler.native import (
    OUTPUTS,
    aligned_zeros,
    linked,
    object_file,
    vector_width,
)
from problems.compiler.program import Formula, Program

#: Writes what happens to a table, given a pointer to it and one to the shared addresses.
Work = Callable[[ir.IRBuilder, ir.Value, ir.Value], object]


class Columns(NamedTuple):
    """Of an array: how many, and NumPy's code for their type."""

    width: int
    code: str = "d"


class RowLoop:
    """Copies rows into the program's table, inputs first, and the outputs' variables back."""

    def __init__(
        self,
        written: LlvmCode,
        work: Work,
        inputs: Sequence[Columns],
        outputs: Sequence[Columns],
        code: str = "d",
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        _write_loop(written, work, OUTPUTS[code], [*inputs, *outputs], len(inputs))
        self._engine = linked(object_file(written.module))
        self._table_size = written.program.rows * written.lanes
        pointers = [ctypes.c_void_p] * (2 + len(inputs) + len(outputs))
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *pointers)
        self._run = signature(self._engine.get_function_address("rows"))

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        count = len(arrays[0])
        given = [
            np.ascontiguousarray(array, kind.code).reshape(count, kind.width)
            for array, kind in zip(arrays, self._inputs, strict=True)
        ]
        found = [np.empty((count, kind.width), kind.code) for kind in self._outputs]
        if count:
            more = aligned_zeros(self._table_size), np.array(self.shared_addresses(), np.uintp)
            self._run(count, *(array.ctypes.data for array in (*more, *given, *found)))
        return found

    def shared_addresses(self) -> list[int]:
        """Of any arrays that are the same for all rows."""
        return []


class Kernel(RowLoop):
    """A CasADi formula, in double precision."""

    def __init__(
        self, formula: Formula, inputs: Sequence[Columns], outputs: Sequence[Columns]
    ) -> None:
        program = Program()
        given, found = (
            [program.variable(kind.width) for kind in side] for side in (inputs, outputs)
        )
        program.assign(found, formula, *given)
        code = LlvmCode(program, vector_width())
        function = code.function_of(program.calls)
        super().__init__(code, lambda b, table, _: b.call(function, [table]), inputs, outputs)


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


def _write_loop(
    code: LlvmCode, work: Work, kind: ir.Type, arrays: Sequence[Columns], input_count: int
) -> None:
    """`rows(count, table, shared addresses, *arrays)`. Lanes past the end repeat the last row."""
    kinds, lanes = [OUTPUTS[kind.code] for kind in arrays], code.lanes
    pointees = [kind, kind.as_pointer(), *kinds]
    function = new_function(code.module, [INTEGER, *(k.as_pointer() for k in pointees)], "rows")
    count, table, shared, *pointers = function.args
    starts = list(accumulate((kind.width for kind in arrays), initial=0))
    b = ir.IRBuilder(function.append_basic_block())

    def move(source: ir.Value, target: ir.Value, wanted: ir.Type) -> None:
        convert = b.fpext if wanted == OUTPUTS["d"] else b.fptrunc
        b.store(convert(b.load(source), wanted), target)

    def copy(first: ir.Value, positions: range) -> None:
        with repeated(b, INTEGER(lanes)) as lane:
            row, in_table = b.add(first, lane), b.gep(table, [lane])
            row = b.select(b.icmp_signed("<", row, count), row, b.sub(count, INTEGER(1)))
            for position in positions:
                width = arrays[position].width
                start = b.gep(pointers[position], [b.mul(row, INTEGER(width))])
                for column in range(width):
                    in_array = b.gep(start, [INTEGER(column)])
                    in_lane = b.gep(in_table, [INTEGER((starts[position] + column) * lanes)])
                    if position < input_count:
                        move(in_array, in_lane, kind)
                    else:
                        move(in_lane, in_array, kinds[position])

    with repeated(b, count, lanes) as first:
        copy(first, range(input_count))
        work(b, table, shared)
        copy(first, range(input_count, len(arrays)))
    b.ret_void()
