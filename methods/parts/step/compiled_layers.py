"""A perceptron as machine code, which takes a few rows through all layers in the cache.

For small layers, that takes a third of the time of a library's products.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from llvmlite import ir
from torch import nn

from problems.compiler.kernel import Columns, RowLoop, repeated
from problems.compiler.llvm_code import FLAGS, INTEGER, LlvmCode
from problems.compiler.native import vector_width
from problems.compiler.program import Program

FLOAT = ir.FloatType()
#: Units that are summed together. With two vectors of rows, their sums fill the registers.
GROUP = 6


class CompiledLayers(RowLoop):
    """Of Hardswish units, in single precision. It reads the weights as they are at each call.

    Its inputs come in arrays of the given `widths`, which stand side by side.
    """

    def __init__(self, network: nn.Sequential, widths: Sequence[int]) -> None:
        assert all(isinstance(activation, nn.Hardswish) for activation in list(network)[1::2])
        self._weights = list(network.parameters())
        *hidden, last = (len(bias) for bias in self._weights[1::2])
        code = LlvmCode(program := Program(), 4 * vector_width())
        inputs, outputs = program.variable(sum(widths)), program.variable(last)
        self._layers = list(pairwise([inputs, *map(program.variable, hidden), outputs]))
        self._vector = ir.VectorType(FLOAT, code.lanes)
        given = [Columns(width, "f") for width in widths]
        super().__init__(code, self._write, given, [Columns(last, "f")], "f")

    def shared_addresses(self) -> list[int]:
        assert all(w.is_contiguous() and w.dtype is torch.float32 for w in self._weights)
        return [w.data_ptr() for w in self._weights]

    def _write(self, b: ir.IRBuilder, table: ir.Value, addresses: ir.Value) -> None:
        rows = b.bitcast(table, self._vector.as_pointer())
        for depth, (inputs, outputs) in enumerate(self._layers):
            weights, biases = (b.load(b.gep(addresses, [INTEGER(2 * depth + i)])) for i in (0, 1))
            layer = rows, weights, biases, inputs, outputs
            if whole := len(outputs) // GROUP * GROUP:
                with repeated(b, INTEGER(whole), GROUP) as first:
                    self._write_units(b, first, GROUP, *layer)
            if whole < len(outputs):
                self._write_units(b, INTEGER(whole), len(outputs) - whole, *layer)

    def _write_units(
        self,
        b: ir.IRBuilder,
        first: ir.Value,
        count: int,
        rows: ir.Value,
        weights: ir.Value,
        biases: ir.Value,
        inputs: range,
        outputs: range,
    ) -> None:
        def at(start: ir.Value, index: ir.Value, offset: int) -> ir.Value:
            return b.gep(b.gep(start, [index]), [INTEGER(offset)])

        def for_all_lanes(place: ir.Value) -> ir.Value:
            one = b.insert_element(self._vector(ir.Undefined), b.load(place), INTEGER(0))
            return b.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), one.type.count)(None))

        sums = [for_all_lanes(at(biases, first, unit)) for unit in range(count)]
        group_weights, before = b.gep(weights, [b.mul(first, INTEGER(len(inputs)))]), b.block
        with repeated(b, INTEGER(len(inputs))) as index:
            so_far = [b.phi(self._vector) for _ in sums]
            x = b.load(at(rows, index, inputs.start), align=4)
            for unit, carried in enumerate(so_far):
                carried.add_incoming(sums[unit], before)
                term = b.fmul(
                    for_all_lanes(at(group_weights, index, unit * len(inputs))), x, flags=FLAGS
                )
                sums[unit] = b.fadd(carried, term, flags=FLAGS)
                carried.add_incoming(sums[unit], b.block)
        for unit, value in enumerate(sums):
            result = value if outputs is self._layers[-1][1] else self._hardswish(b, value)
            b.store(result, at(rows, first, outputs.start + unit), align=4)

    def _hardswish(self, b: ir.IRBuilder, x: ir.Value) -> ir.Value:
        zero, sixth, half, one = (
            self._vector([n] * self._vector.count) for n in (0, 1 / 6, 0.5, 1)
        )
        gate = b.fadd(b.fmul(x, sixth, flags=FLAGS), half, flags=FLAGS)
        gate = b.select(b.fcmp_ordered(">", gate, zero), gate, zero)
        return b.fmul(x, b.select(b.fcmp_ordered("<", gate, one), gate, one))
