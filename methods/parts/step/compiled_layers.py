"""A perceptron as a part of a program, which takes a few rows through all layers in the cache.

For small layers, that takes a third of the time of a library's products.
"""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numpy.polynomial import chebyshev
from scipy import special
from torch import nn

from problems.compiler.c_code import CCode
from problems.compiler.llvm_arithmetic import FLAGS
from problems.compiler.llvm_code import (
    DOUBLE,
    INTEGER,
    POINTER,
    LlvmCode,
    new_function,
    repeated,
)
from problems.compiler.program import Loop, Program

FLOAT = ir.FloatType()
#: A program with layers works on so many tables, whose lanes fill two vectors of floats.
TABLES = 4
#: Units that are summed together. With those two vectors, their sums fill the registers.
GROUP = 6
#: Beyond this, GELU's gate is within 3e-7 of 0 or 1. A polynomial of that degree is as close.
GELU_REACH, GELU_DEGREE = 5.0, 13


class Gate(NamedTuple):
    """A unit gives x (1/2 + c p(2 (c / reach)^2 - 1)), where c is x, cut off at the reach."""

    reach: float
    #: Of p, from the highest power down.
    coefficients: list[float]


def _gelu_gate() -> Gate:
    def slope(u: Any) -> Any:
        x = GELU_REACH * np.sqrt((u + 1) / 2)
        return (special.ndtr(x) - 0.5) / x

    powers = chebyshev.cheb2poly(chebyshev.chebinterpolate(slope, GELU_DEGREE))
    return Gate(GELU_REACH, powers[::-1].tolist())


GATES = {nn.Hardswish: Gate(3.0, [1 / 6]), nn.GELU: _gelu_gate()}


def through_layers(program: Program, network: nn.Sequential, *inputs: range) -> range:
    """The outputs of its layers, in single precision. The `inputs` stand side by side."""
    layers = Layers(program, network, list(map(len, inputs)))
    outputs = program.variable(len(layers.rows[-1]))
    program.call(layers, *inputs, outputs, program.variable(TABLES // 2 * layers.rows[-1].stop))
    return outputs


class Layers(Loop):
    """It takes the inputs, the outputs, and scratch for rows of floats with a lane for each cell.

    Machine code reads the weights as they are at each call, so that it follows a training.
    """

    spans_tables = True

    def __init__(self, program: Program, network: nn.Sequential, widths: list[int]) -> None:
        self.program = program
        #: For each layer. The last has none.
        self.gates = [*(GATES[type(activation)] for activation in list(network)[1::2]), None]
        numbers = [weights.detach() for weights in network.parameters()]
        assert all(w.is_contiguous() and w.dtype is torch.float32 for w in numbers)
        self.weights, self.biases, floats = numbers[::2], numbers[1::2], Program()
        self.inputs = list(map(floats.variable, widths))
        #: Of floats: the inputs, and then each layer's outputs.
        self.rows = [range(floats.rows), *(floats.variable(len(b)) for b in self.biases)]

    def in_c(self, code: CCode) -> str:
        code.include(Path(__file__).with_name("layers.h"))
        names, last = [f"a{index}" for index in range(len(self.inputs))], self.rows[-1]

        def among(rows: range) -> str:
            return f"(Half *)floats + {2 * rows.start}, {len(rows)}"

        def stored(numbers: torch.Tensor) -> str:
            """As the shortest decimals that give the same floats."""
            return code.array("float", numbers.numpy().astype(str).astype(float))

        def activation(gate: Gate | None) -> str:
            if not gate:
                return "0, NULL, 0"
            return f"{gate.reach}f, {stored(torch.tensor(gate.coefficients))}, {len(gate[1])}"

        layers = zip(self.weights, self.biases, pairwise(self.rows), self.gates, strict=True)
        tables = f"{self.program.rows}, tables"
        lines = [
            *(f"narrow(a{i}, {tables}, {among(rows)});" for i, rows in enumerate(self.inputs)),
            *(
                f"layer({among(x)}, {stored(w)}, {stored(b)}, {among(y)}, {activation(gate)});"
                for w, b, (x, y), gate in layers
            ),
            f"widen(outputs, {tables}, {among(last)});",
        ]
        arguments = [f"V *{name}" for name in (*names, "outputs", "floats")]
        return code.function(", ".join([*arguments, "int tables"]), "\n".join(lines))

    def in_llvm(self, code: LlvmCode) -> ir.Function:
        function = new_function(code.module, [POINTER] * (len(self.inputs) + 2))
        b, (*inputs, outputs, scratch) = ir.IRBuilder(function.append_basic_block()), function.args
        self._vector = ir.VectorType(FLOAT, TABLES * code.lanes)
        doubles, quarter = (ir.VectorType(kind, code.lanes) for kind in (DOUBLE, FLOAT))

        def convert(variable: ir.Value, rows: range, is_input: bool) -> None:
            with repeated(b, INTEGER(len(rows))) as row:
                for table in range(TABLES):
                    wide = b.gep(
                        b.bitcast(variable, doubles.as_pointer()),
                        [b.add(row, INTEGER(table * self.program.rows))],
                    )
                    place = b.add(b.mul(row, INTEGER(TABLES)), INTEGER(rows.start * TABLES + table))
                    narrow = b.gep(b.bitcast(scratch, quarter.as_pointer()), [place])
                    if is_input:
                        b.store(b.fptrunc(b.load(wide, align=8), quarter), narrow, align=4)
                    else:
                        b.store(b.fpext(b.load(narrow, align=4), doubles), wide, align=8)

        for variable, rows in zip(inputs, self.inputs, strict=True):
            convert(variable, rows, is_input=True)
        floats = b.bitcast(scratch, self._vector.as_pointer())
        for *numbers, (before, after), gate in zip(
            self.weights, self.biases, pairwise(self.rows), self.gates, strict=True
        ):
            weights, biases = (INTEGER(x.data_ptr()).inttoptr(FLOAT.as_pointer()) for x in numbers)
            layer = floats, weights, biases, before, after, gate
            if whole := len(after) // GROUP * GROUP:
                with repeated(b, INTEGER(whole), GROUP) as first:
                    self._write_units(b, first, GROUP, *layer)
            if whole < len(after):
                self._write_units(b, INTEGER(whole), len(after) - whole, *layer)
        convert(outputs, self.rows[-1], is_input=False)
        b.ret_void()
        return function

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
        gate: Gate | None,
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
            result = self._gated(b, value, gate) if gate else value
            b.store(result, at(rows, first, outputs.start + unit), align=4)

    def _gated(self, b: ir.IRBuilder, x: ir.Value, gate: Gate) -> ir.Value:
        def number(value: float) -> ir.Value:
            return self._vector([value] * self._vector.count)

        def multiply_add(first: ir.Value, second: ir.Value, term: float) -> ir.Value:
            return b.fadd(b.fmul(first, second, flags=FLAGS), number(term), flags=FLAGS)

        low, high = number(-gate.reach), number(gate.reach)
        cut = b.select(b.fcmp_ordered(">", x, low), x, low)
        cut = b.select(b.fcmp_ordered("<", cut, high), cut, high)
        u = multiply_add(b.fmul(cut, cut), number(2 / gate.reach**2), -1.0)
        slope = number(gate.coefficients[0])
        for coefficient in gate.coefficients[1:]:
            slope = multiply_add(slope, u, coefficient)
        return b.fmul(x, multiply_add(cut, slope, 0.5))
