"""A program is a list of calls on one block of memory. A back end writes it out."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, NamedTuple, TypeVar

import casadi
import numpy as np

from problems.compiler.arithmetic import Arithmetic, Operand
from problems.compiler.lookup import arrays_read

#: A compiler's time grows faster than a function's length, so long ones are cut into parts.
PART_LENGTH = 600
#: The last bit of an operand can change these by one.
JUMPS = {casadi.OP_FLOOR, casadi.OP_CEIL, casadi.OP_LT, casadi.OP_LE, casadi.OP_EQ, casadi.OP_NE}

#: From a column of symbols per input to a column of expressions, or several.
Formula = Callable[..., Any]
#: What a back end knows one of its functions by.
Part = TypeVar("Part")


class Loop(ABC):
    """What would be too long as a formula, and so is written by hand for each back end."""

    #: Whether it is called once, with the first table's variables, and works on all tables.
    spans_tables = False

    @abstractmethod
    def in_llvm(self, code: Any) -> Any:
        """A function in this `LlvmCode`."""

    @abstractmethod
    def in_c(self, code: Any) -> str:
        """The name of a function in this `CCode`."""


class Traced(NamedTuple):
    function: casadi.Function
    #: Whether a floor or a comparison must see exact quotients, as one in a user's rate must.
    is_exact: bool


class Call(NamedTuple):
    """With a pointer to each variable. A formula's are its inputs, its outputs and its scratch."""

    routine: Traced | Loop
    variables: Sequence[range]

    @property
    def spans_tables(self) -> bool:
        return isinstance(self.routine, Loop) and self.routine.spans_tables


class Stage(NamedTuple):
    """Calls that take a row of each input array to a row of each output array."""

    calls: Sequence[Call]
    inputs: Sequence[range]
    outputs: Sequence[range]


class Program:
    """Memory is a table with a column per lane, and a variable is a range of its rows."""

    def __init__(self) -> None:
        self.rows = 0
        self.calls: list[Call] = []
        self._traced: dict[Formula, tuple[Traced, range]] = {}
        self._constants: dict[int, float] = {}

    def variable(self, size: int, constants: Mapping[int, float] | None = None) -> range:
        """`constants` stand in the formulas for some of its rows, which are then never read."""
        self._constants |= {self.rows + row: value for row, value in (constants or {}).items()}
        self.rows += size
        return range(self.rows - size, self.rows)

    def assign(self, outputs: Sequence[range], formula: Formula, *inputs: range) -> None:
        """No output may be an input. A formula that is used again shares its code."""
        traced, scratch = self._trace(formula, inputs, is_exact=True)
        assert list(map(len, outputs)) == _output_sizes(traced)
        self.call(traced, *inputs, *outputs, scratch)

    def results(self, formula: Formula, *inputs: range, is_exact: bool = True) -> list[range]:
        """As `assign`, to new variables."""
        traced, _ = self._trace(formula, inputs, is_exact)
        self.assign(outputs := list(map(self.variable, _output_sizes(traced))), formula, *inputs)
        return outputs

    def taken(self) -> list[Call]:
        """The calls since it was last asked."""
        calls, self.calls = self.calls, []
        return calls

    def call(self, routine: Traced | Loop, *variables: range) -> None:
        self.calls.append(Call(routine, variables))

    def _trace(
        self, formula: Formula, inputs: Sequence[range], is_exact: bool
    ) -> tuple[Traced, range]:
        """With its scratch."""
        if formula not in self._traced:
            symbols = [casadi.SX.sym("x", len(variable)) for variable in inputs]
            found = formula(*map(self._with_constants, symbols, inputs))
            columns = list(
                map(casadi.densify, found if isinstance(found, list | tuple) else [found])
            )
            function = casadi.Function("formula", symbols, columns, {"cse": True})
            self._traced[formula] = Traced(function, is_exact), self.variable(function.sz_w())
        return self._traced[formula]

    def _with_constants(self, symbols: Any, variable: range) -> Any:
        if self._constants.keys().isdisjoint(variable):
            return symbols
        return casadi.SX(casadi.vcat(list(map(self._constants.get, variable, symbols.nonzeros()))))


def _output_sizes(traced: Traced) -> list[int]:
    return list(map(traced.function.numel_out, range(traced.function.n_out())))


class BackEnd(ABC, Generic[Part]):
    def __init__(self) -> None:
        #: By identity, with the routine kept alive.
        self._written: dict[int, tuple[object, list[Part]]] = {}
        self._arrays: dict[bytes, Any] = {}

    @abstractmethod
    def new_part(self, arguments: int) -> AbstractContextManager[tuple[Part, Arithmetic]]: ...

    @abstractmethod
    def loop(self, loop: Loop) -> Part: ...

    @abstractmethod
    def doubles(self, numbers: np.ndarray) -> Any:
        """Stores a constant array, for `Arithmetic.entry`."""

    def parts(self, routine: Traced | Loop) -> list[Part]:
        """To be called in turn. They are written once."""
        if id(routine) not in self._written:
            parts = [self.loop(routine)] if isinstance(routine, Loop) else self._of_formula(routine)
            self._written[id(routine)] = routine, parts
        return self._written[id(routine)][1]

    def _of_formula(self, formula: Traced) -> list[Part]:
        """Each takes the inputs, the outputs, and scratch rows for what a later part needs."""
        traced = formula.function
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
            if (formula.is_exact and codes[index] in JUMPS) or index in before_jumps:
                before_jumps.update(operands[index])

        scratch, arrays = traced.n_in() + traced.n_out(), arrays_read(traced)
        for numbers in arrays.values():
            if (key := numbers.tobytes()) not in self._arrays:
                self._arrays[key] = self.doubles(numbers)

        def look_up(arithmetic: Arithmetic, numbers: np.ndarray, row: Operand) -> Operand:
            within = arithmetic.built_in("fmax", row, 0.0)  # a lane that has failed may hold NaN
            within = arithmetic.built_in("fmin", within, len(numbers) - 1.0)
            return arithmetic.entry(self._arrays[numbers.tobytes()], within)

        def write(arithmetic: Arithmetic, indices: range) -> None:
            values: dict[int, Operand] = {}
            divisors = Counter(operands[i][1] for i in indices if codes[i] == casadi.OP_DIV)

            def fetch(index: int) -> Operand:
                if codes[index] == casadi.OP_CONST:
                    return traced.instruction_constant(index)
                if index not in values:
                    is_input = codes[index] == casadi.OP_INPUT
                    place = (
                        traced.instruction_input(index)
                        if is_input
                        else (scratch, *traced.instruction_output(index))
                    )
                    values[index] = arithmetic.load(*place)
                return values[index]

            def needs_true_division(index: int) -> bool:
                """Or would gain nothing by a reciprocal."""
                divisor = operands[index][1]
                is_reused = codes[divisor] == casadi.OP_CONST or divisors[divisor] > 1
                return index in before_jumps or not is_reused

            for index in indices:
                given = list(map(fetch, operands[index]))
                if codes[index] == casadi.OP_OUTPUT:
                    output, row = traced.instruction_output(index)
                    arithmetic.store(given[0], traced.n_in() + output, row)
                elif given:
                    if index in arrays:
                        values[index] = look_up(arithmetic, arrays[index], *given)
                    elif codes[index] == casadi.OP_DIV and needs_true_division(index):
                        values[index] = arithmetic.true_div(*given)
                    else:
                        values[index] = arithmetic.by_code[codes[index]](*given)
                    if last_use[index] >= indices.stop:
                        arithmetic.store(values[index], scratch, *traced.instruction_output(index))

        parts = []
        for first in range(0, count, PART_LENGTH):
            with self.new_part(scratch + 1) as (part, arithmetic):
                write(arithmetic, range(count)[first : first + PART_LENGTH])
            parts.append(part)
        return parts
