"""Runs the updates of a large LU factorisation or substitution from a table of indices."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from llvmlite import ir

from problems.compiler.c_code import CCode
from problems.compiler.llvm_arithmetic import FLAGS
from problems.compiler.llvm_code import DOUBLE, INTEGER, POINTER, LlvmCode, counting, new_function
from problems.compiler.program import Loop
from problems.solvers.rosenbrock.sparse_lu import Update

INDEX = ir.IntType(32)
#: In place of an update's `scale`.
UNSCALED, RECIPROCAL = -1, -2


class UpdateTable(Loop):
    """It takes the values, and for a substitution the factors too."""

    def __init__(self, updates: Sequence[Update], is_factorisation: bool) -> None:
        def scale(update: Update) -> int:
            if update.scale is None:
                return UNSCALED
            is_pivot = is_factorisation and update.scale == update.target
            return RECIPROCAL if is_pivot else update.scale

        self.is_factorisation = is_factorisation
        ends = np.cumsum([0, *(len(update.pairs) for update in updates)])
        self.heads = np.column_stack([[(u.target, scale(u)) for u in updates], ends[:-1], ends[1:]])
        self.pairs = np.fromiter(chain.from_iterable(p for u in updates for p in u.pairs), np.int32)

    def in_c(self, code: CCode) -> str:
        heads, pairs = code.array("int", self.heads), code.array("int", self.pairs)
        factors = "x" if self.is_factorisation else "factors"
        return code.function(
            "V *x" if self.is_factorisation else "V *restrict x, V *restrict factors",
            f"""for (const int *u = {heads}; u < {heads} + {self.heads.size}; u += 4) {{
  V sum = x[u[0]];
  for (const int *pair = {pairs} + 2 * u[2]; pair < {pairs} + 2 * u[3]; pair += 2)
    sum -= {factors}[pair[0]] * x[pair[1]];
  x[u[0]] = u[1] == {UNSCALED} ? sum : u[1] == {RECIPROCAL} ? 1 / sum : sum * {factors}[u[1]];
}}""",
        )

    def in_llvm(self, code: LlvmCode) -> ir.Function:
        heads, pairs = (
            code.array(numbers.astype(np.int32), INDEX) for numbers in (self.heads, self.pairs)
        )
        function = new_function(code.module, [POINTER] * (2 - self.is_factorisation))
        b = ir.IRBuilder(function.append_basic_block())
        vector, count = ir.VectorType(DOUBLE, code.lanes), len(self.heads)
        values, factors = (b.bitcast(function.args[i], vector.as_pointer()) for i in (0, -1))

        def row(table: ir.Value, index: ir.Value, width: int) -> list[ir.Value]:
            start = b.gep(table, [b.mul(index, INTEGER(width))])
            return [b.sext(b.load(b.gep(start, [INTEGER(i)])), INTEGER) for i in range(width)]

        def load(array: ir.Value, index: ir.Value) -> ir.Value:
            return b.load(b.gep(array, [index]), align=8)

        with counting(b, INTEGER(0), lambda i: b.icmp_signed("<", i, INTEGER(count))) as update:
            target, scale, first, stop = row(heads, update, 4)
            start, before, totals = load(values, target), b.block, []

            def goes_on(index: ir.Value) -> ir.Value:
                totals.append(b.phi(vector))
                return b.icmp_signed("<", index, stop)

            with counting(b, first, goes_on) as pair:
                (total,), (left, right) = totals, row(pairs, pair, 2)
                total.add_incoming(start, before)
                product = b.fmul(load(factors, left), load(values, right), flags=FLAGS)
                total.add_incoming(b.fsub(total, product, flags=FLAGS), b.block)
            place = b.gep(values, [target])
            b.store(total, place, align=8)
            with b.if_then(b.icmp_signed("==", scale, INTEGER(RECIPROCAL))):
                b.store(b.fdiv(vector([1.0] * code.lanes), total, flags=FLAGS), place, align=8)
            with b.if_then(b.icmp_signed(">", scale, INTEGER(UNSCALED))):
                b.store(b.fmul(total, load(factors, scale), flags=FLAGS), place, align=8)
        b.ret_void()
        return function
