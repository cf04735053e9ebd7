"""Writes formulas as lines of arithmetic that Python and Julia both read.

They hold numbers and our own names only, so none of a problem file's text becomes code.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import casadi
import sympy

from problems.compiler.lookup import arrays_read
from problems.formulas.codegen import generate
from problems.formulas.functions import SMOOTH, TIME
from problems.kinetics.system import System

#: A longer formula gets a line of its own, since parsers limit the nesting.
LONGEST_PART = 100
SUM, PRODUCT, ATOM = range(3)
CALLS = {
    **{name: name for name in (*SMOOTH, "exp", "sqrt", "floor", "pow")},
    **{"constpow": "pow", "fabs": "abs", "fmax": "max", "fmin": "min"},
    **{"lt": "less", "if_else_zero": "gate"},
}
#: By CasADi's name for an operation: its text, how tightly that binds, and how each operand must.
FORMS = {
    "add": ("{} + {}", SUM, (SUM, PRODUCT)),
    "sub": ("{} - {}", SUM, (SUM, PRODUCT)),
    "neg": ("-{}", SUM, (ATOM,)),
    "mul": ("{} * {}", PRODUCT, (PRODUCT, ATOM)),
    "div": ("{} / {}", PRODUCT, (PRODUCT, ATOM)),
    "twice": ("2.0 * {}", PRODUCT, (ATOM,)),
    "inv": ("1.0 / {}", PRODUCT, (ATOM,)),
    "sq": ("pow({}, 2)", ATOM, (SUM,)),
    "not": ("1.0 - {}", SUM, (PRODUCT,)),
    "le": ("1.0 - less({1}, {0})", SUM, (SUM, SUM)),
}
OPERATIONS = {getattr(casadi, f"OP_{name.upper()}"): name for name in (*CALLS, *FORMS)}


class Term(NamedTuple):
    text: str
    binding: int = ATOM

    def as_operand(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class FormulaWriter:
    """The time, a system's species and its parameters: t, y0, y1, ..., p0, p1, ..."""

    def __init__(self, system: System) -> None:
        self.system, self.t = system, casadi.SX.sym("t")
        self.y = numbered("y", len(system.species))
        self.p = numbered("p", len(system.parameter_names))

    def rates(self) -> str:
        columns = (casadi.vertcat(casadi.SX(0, 1), *symbols) for symbols in (self.y, self.p))
        rates = casadi.densify(self.system.symbolic_rhs(self.t, *columns)).nonzeros()
        return program({f"f{index}": rate for index, rate in enumerate(rates)})

    def written(self, formulas: Mapping[str, sympy.Expr]) -> str:
        names = map(sympy.Symbol, self.system.species + self.system.parameter_names)
        function = generate(list(formulas.values()), [TIME, *names], "casadi")
        return program(dict(zip(formulas, function(self.t, *self.y, *self.p), strict=True)))

    def name_of(self, name: str) -> str:
        names = self.system.species + self.system.parameter_names
        return str([*self.y, *self.p][names.index(name)])


def numbered(letter: str, count: int) -> list[Any]:
    return [casadi.SX.sym(f"{letter}{index}") for index in range(count)]


def program(results: Mapping[str, Any]) -> str:
    """Lines that give each name its CasADi expression. What is used twice is worked out once."""
    column = casadi.cse(casadi.vertcat(casadi.SX(0, 1), *results.values()))
    inputs = casadi.symvar(column)
    function = casadi.Function("program", inputs, [casadi.densify(column)])
    sources, names = _sources(function), list(results)
    uses = Counter(source for operands in sources for source in operands)
    terms, lines = dict[int, Term](), []
    arrays = arrays_read(function)
    for index, operands in enumerate(sources):
        operation = function.instruction_id(index)
        if operation == casadi.OP_INPUT:
            terms[index] = Term(str(inputs[function.instruction_input(index)[0]]))
        elif operation == casadi.OP_CONST:
            text = repr(function.instruction_constant(index))
            terms[index] = Term(text, SUM if text.startswith("-") else ATOM)
        elif operation == casadi.OP_OUTPUT:
            name = names[function.instruction_output(index)[1]]
            lines.append(f"{name} = {terms[operands[0]].text}")
        else:
            given = [terms[source] for source in operands]
            if index in arrays:
                terms[index] = Term(f"entry({arrays[index].tolist()}, {given[0].text})")
            else:
                terms[index] = _applied(OPERATIONS[operation], given)
            if uses[index] > 1 or len(terms[index].text) > LONGEST_PART:
                name = f"v{len(lines)}"
                lines.append(f"{name} = {terms[index].text}")
                terms[index] = Term(name)
    return "\n".join(lines)


def _sources(function: Any) -> list[list[int]]:
    """For each instruction, those whose results it takes. CasADi reuses its registers."""
    writer, sources = dict[int, int](), []
    for index in range(function.n_instructions()):
        operation = function.instruction_id(index)
        registers = [] if operation == casadi.OP_INPUT else function.instruction_input(index)
        sources.append([writer[register] for register in registers])
        if operation != casadi.OP_OUTPUT:
            writer[function.instruction_output(index)[0]] = index
    return sources


def _applied(name: str, operands: Sequence[Term]) -> Term:
    if name in CALLS:
        return Term(f"{CALLS[name]}({', '.join(operand.text for operand in operands)})")
    text, binding, needed = FORMS[name]
    return Term(text.format(*map(Term.as_operand, operands, needed)), binding)
