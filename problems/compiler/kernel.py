"""Machine code that works on the rows of some arrays, a row in each lane."""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from problems.compiler.llvm_code import DOUBLE, INTEGER, POINTER, LlvmCode, new_function, repeated
from problems.compiler.native import OUTPUTS, aligned, linked, object_file, vector_width
from problems.compiler.program import Formula, Program, Stage


class Columns(NamedTuple):
    """Of an array: how many, and NumPy's code for their type."""

    width: int
    code: str = "d"


class RowLoop:
    """A stage of a program. It can be called once its module is `link`ed."""

    _engine: object
    _run: Callable[..., None]

    def __init__(
        self, code: LlvmCode, stage: Stage, tables: int = 1, kinds: Sequence[Columns] = ()
    ) -> None:
        """`kinds` are those of the inputs and then of the outputs, if not all are doubles."""
        self._kinds = kinds or [Columns(len(v)) for v in (*stage.inputs, *stage.outputs)]
        self._inputs, self._name = len(stage.inputs), code.module.get_unique_name("rows")
        self._memory_size = tables * code.program.rows * code.lanes
        _write_loop(code, stage, tables, self._kinds, self._name)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        count = len(arrays[0])
        found = [np.empty((count, kind.width), kind.code) for kind in self._kinds[self._inputs :]]
        self.fill(np.arange(count), arrays, found)
        return found

    def fill(
        self, rows: np.ndarray, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
    ) -> None:
        """Only these rows, which increase, are read and written."""
        count, kinds = len(inputs[0]), self._kinds
        given = [
            np.ascontiguousarray(array, kind.code).reshape(count, kind.width)
            for array, kind in zip(inputs, kinds[: self._inputs], strict=True)
        ]
        for array, kind in zip(outputs, kinds[self._inputs :], strict=True):
            assert array.flags.c_contiguous and array.dtype == kind.code
            assert array.size == count * kind.width
        if len(rows):
            assert rows.dtype == np.int64 and rows.flags.c_contiguous and rows[-1] < count
            arrays = aligned(self._memory_size, np.empty), rows, *given, *outputs
            self._run(len(rows), *(array.ctypes.data for array in arrays))

    @staticmethod
    def link(code: LlvmCode, *loops: "RowLoop") -> None:
        engine = linked(object_file(code.module))
        for loop in loops:
            pointers = [ctypes.c_void_p] * (2 + len(loop._kinds))
            signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *pointers)
            loop._engine, loop._run = engine, signature(engine.get_function_address(loop._name))


class Kernel(RowLoop):
    """A CasADi formula, in double precision."""

    def __init__(
        self, formula: Formula, inputs: Sequence[Columns], outputs: Sequence[Columns]
    ) -> None:
        code = LlvmCode(program := Program(), vector_width())
        given, found = (
            [program.variable(kind.width) for kind in side] for side in (inputs, outputs)
        )
        program.assign(found, formula, *given)
        super().__init__(code, Stage(program.calls, given, found), 1, [*inputs, *outputs])
        self.link(code, self)


def compiled(program: Program, stages: Sequence[Stage], tables: int) -> list[RowLoop]:
    """They share the code of a formula that several use."""
    code = LlvmCode(program, vector_width())
    RowLoop.link(code, *(loops := [RowLoop(code, stage, tables) for stage in stages]))
    return loops


def _write_loop(
    code: LlvmCode, stage: Stage, tables: int, arrays: Sequence[Columns], name: str
) -> None:
    """`name(count, memory, rows, *arrays)`. Lanes past the end repeat the last row."""
    kinds, lanes = [OUTPUTS[kind.code] for kind in arrays], code.lanes
    arguments = [INTEGER, POINTER, *(kind.as_pointer() for kind in (INTEGER, *kinds))]
    function = new_function(code.module, arguments, name)
    count, memory, rows, *pointers = function.args
    work = code.function_of(stage.calls, tables=tables)
    variables, b = [*stage.inputs, *stage.outputs], ir.IRBuilder(function.append_basic_block())

    def copy(first: ir.Value, positions: range) -> None:
        with repeated(b, INTEGER(tables * lanes)) as lane:
            index = b.add(first, lane)
            index = b.select(b.icmp_signed("<", index, count), index, b.sub(count, INTEGER(1)))
            table = b.mul(b.udiv(lane, INTEGER(lanes)), INTEGER(code.program.rows * lanes))
            row = b.load(b.gep(rows, [index]))
            column = b.gep(memory, [b.add(table, b.urem(lane, INTEGER(lanes)))])
            for position in positions:
                start = b.gep(pointers[position], [b.mul(row, INTEGER(len(variables[position])))])
                for offset, place in enumerate(variables[position]):
                    in_array = b.gep(start, [INTEGER(offset)])
                    in_lane = b.gep(column, [INTEGER(place * lanes)])
                    if position < len(stage.inputs):
                        b.store(b.fpext(b.load(in_array), DOUBLE), in_lane)
                    else:
                        b.store(b.fptrunc(b.load(in_lane), kinds[position]), in_array)

    with repeated(b, count, tables * lanes) as first:
        copy(first, range(len(stage.inputs)))
        b.call(work, [memory])
        copy(first, range(len(stage.inputs), len(arrays)))
    b.ret_void()
