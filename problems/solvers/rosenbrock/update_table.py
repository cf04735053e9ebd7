"""Runs the updates of a large LU factorisation or substitution from a table of indices."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from llvmlite import ir

from problems.compiler.arithmetic import INTEGER, Arithmetic
from problems.compiler.program import POINTER, Program, counting, new_function
from problems.solvers.rosenbrock.sparse_lu import Update

INDEX = ir.IntType(32)
#: In place of an update's `scale`.
UNSCALED, RECIPROCAL = -1, -2


class UpdateTable:
    def __init__(self, program: Program, updates: Sequence[Update], is_factorisation: bool) -> None:
        def scale(update: Update) -> int:
            if update.scale is None:
                return UNSCALED
            is_pivot = is_factorisation and update.scale == update.target
            return RECIPROCAL if is_pivot else update.scale

        self.program, self.is_factorisation = program, is_factorisation
        ends = np.cumsum([0, *(len(update.pairs) for update in updates)])
        heads = np.column_stack([[(u.target, scale(u)) for u in updates], ends[:-1], ends[1:]])
        pairs = np.fromiter(chain.from_iterable(p for u in updates for p in u.pairs), np.int32)
        self.function = self._written(self._stored(heads), self._stored(pairs), len(updates))

    def apply(self, values: range, factors: range) -> None:
        variables = [values] if self.is_factorisation else [values, factors]
        self.program.call([self.function], *variables)

    def _stored(self, numbers: np.ndarray) -> ir.Value:
        content, module = bytearray(numbers.astype(np.int32).tobytes()), self.program.module
        kind = ir.ArrayType(ir.IntType(8), len(content))
        table = ir.GlobalVariable(module, kind, module.get_unique_name("table"))
        table.initializer, table.global_constant = kind(content), True
        table.linkage, table.align = "internal", 4
        return table.bitcast(INDEX.as_pointer())

    def _written(self, heads: ir.Value, pairs: ir.Value, count: int) -> ir.Function:
        function = new_function(self.program.module, [POINTER] * (2 - self.is_factorisation))
        b = ir.IRBuilder(function.append_basic_block())
        a = Arithmetic(b, self.program.lanes)
        values, factors = (b.bitcast(function.args[i], a.vector.as_pointer()) for i in (0, -1))

        def row(table: ir.Value, index: ir.Value, width: int) -> list[ir.Value]:
            start = b.gep(table, [b.mul(index, INTEGER(width))])
            return [b.sext(b.load(b.gep(start, [INTEGER(i)])), INTEGER) for i in range(width)]

        def load(array: ir.Value, index: ir.Value) -> ir.Value:
            return b.load(b.gep(array, [index]), align=8)

        with counting(b, INTEGER(0), lambda i: b.icmp_signed("<", i, INTEGER(count))) as update:
            target, scale, first, stop = row(heads, update, 4)
            start, before, totals = load(values, target), b.block, []

            def goes_on(index: ir.Value) -> ir.Value:
                totals.append(b.phi(a.vector))
                return b.icmp_signed("<", index, stop)

            with counting(b, first, goes_on) as pair:
                (total,), (left, right) = totals, row(pairs, pair, 2)
                total.add_incoming(start, before)
                product = a.mul(load(factors, left), load(values, right))
                total.add_incoming(a.sub(total, product), b.block)
            place = b.gep(values, [target])
            b.store(total, place, align=8)
            with b.if_then(b.icmp_signed("==", scale, INTEGER(RECIPROCAL))):
                b.store(a.div(1.0, total), place, align=8)
            with b.if_then(b.icmp_signed(">", scale, INTEGER(UNSCALED))):
                b.store(a.mul(total, load(factors, scale)), place, align=8)
        b.ret_void()
        return function
