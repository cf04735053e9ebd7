"""Writes programs as C, with the vector type of GCC and Clang. lanes.h has what it builds on."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from problems.compiler.arithmetic import Arithmetic, Operand
from problems.compiler.program import BackEnd, Call, Loop, Program, Stage

#: Of an array, on one line.
PER_LINE = 12


class CCode(BackEnd[str]):
    """The number of lanes is left to the C compiler, which knows its processor."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self.include(Path(__file__).with_name("lanes.h"))
        for name in ("exp", "log"):
            body = CArithmetic()
            result = getattr(Arithmetic, name)(body, "x")
            self._pieces.append(f"INLINE V v_{name}(V x) {{\n{body}\nreturn {result};\n}}\n")

    def __str__(self) -> str:
        return "\n".join(self._pieces)

    def include(self, path: Path) -> None:
        """Its text, once."""
        if (text := path.read_text(encoding="utf-8")) not in self._pieces:
            self._pieces.append(text)

    def function_of(self, program: Program, calls: Sequence[Call]) -> str:
        """Of `(V *memory, int tables)`. Each table takes a part while its code is still at hand."""
        each = f"for (V *m = memory; m < memory + tables * {program.rows}; m += {program.rows})"
        lines = []
        for call in calls:
            first = "memory" if call.spans_tables else "m"
            pointers = ", ".join(f"{first} + {v.start}" if v else "NULL" for v in call.variables)
            lines += [
                f"{part}({pointers}, tables);"
                if call.spans_tables
                else f"{each} {part}({pointers});"
                for part in self.parts(call.routine)
            ]
        return self.function("V *memory, int tables", "\n".join(lines))

    def stage(self, program: Program, stage: Stage, tables: int) -> str:
        """Adds it as a `Stage` of rows.h, and gives its name."""
        self.include(Path(__file__).with_name("rows.h"))
        variables = np.array([(v.start, len(v)) for v in (*stage.inputs, *stage.outputs)])
        fields = [
            self.function_of(program, stage.calls),
            *(program.rows, tables, len(stage.inputs), len(stage.outputs)),
            *(self.array("int", column) for column in variables.T),
        ]
        name = self._next_name("stage")
        self._pieces.append(f"static const Stage {name} = {{{', '.join(map(str, fields))}}};\n")
        return name

    def function(self, arguments: str, body: str) -> str:
        """Adds one, and gives its name."""
        name = self._next_name("part")
        self._pieces.append(f"APART void {name}({arguments}) {{\n{body}\n}}\n")
        return name

    def array(self, kind: str, numbers: np.ndarray) -> str:
        """Adds a constant one, flat, and gives its name."""
        name = self._next_name("array")
        self._pieces.append(f"static const {kind} {name}[] = {listed(numbers)};\n")
        return name

    @contextmanager
    def new_part(self, arguments: int) -> Iterator[tuple[str, Arithmetic]]:
        yield self._next_name("part"), (body := CArithmetic())
        self.function(", ".join(f"ROWS a{index}" for index in range(arguments)), str(body))

    def loop(self, loop: Loop) -> str:
        return loop.in_c(self)

    def doubles(self, numbers: np.ndarray) -> str:
        return self.array("double", numbers)

    def _next_name(self, kind: str) -> str:
        return f"{kind}{len(self._pieces)}"


class CArithmetic(Arithmetic):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def load(self, argument: int, row: int) -> str:
        return self._named(f"a{argument}[{row}]")

    def store(self, x: Operand, argument: int, row: int) -> None:
        self._lines.append(f"a{argument}[{row}]={_vector(x)};")

    def binary(self, sign: str, a: Operand, b: Operand) -> str:
        return self._named(f"{_vector(a)}{sign}{_vector(b)}")

    def neg(self, x: Operand) -> str:
        return self._named(f"-{_vector(x)}")

    def div(self, a: Operand, b: Operand) -> str:
        return self.mul(a, self.true_div(1.0, b))

    def true_div(self, a: Operand, b: Operand) -> str:
        return self.binary("/", a, b)

    def where(self, a: Operand, relation: str, b: Operand, yes: Operand, no: Operand) -> str:
        holds = f"{_vector(a)}{relation}{_vector(b)}"
        return self._named(f"WHERE({holds},{_vector(yes)},{_vector(no)})")

    def on_bits(self, sign: str, a: Operand, b: Operand) -> str:
        other = f"(Bits){_vector(b)}" if sign in "+-" else b
        return self._named(f"(V)((Bits){_vector(a)}{sign}{other})")

    def built_in(self, name: str, *operands: Operand) -> str:
        return self._named(f"v_{name}({','.join(map(_vector, operands))})")

    def lane_by_lane(self, name: str, *operands: Operand) -> str:
        return self._named(f"by_lane{len(operands)}({name},{','.join(map(_vector, operands))})")

    def entry(self, array: str, row: Operand) -> str:
        return self._named(f"v_entry({array},{_vector(row)})")

    def exp(self, x: Operand) -> str:
        return self.built_in("exp", x)

    def log(self, x: Operand) -> str:
        return self.built_in("log", x)

    def _named(self, expression: str) -> str:
        self._lines.append(f"V {(name := f'v{len(self._lines)}')}={expression};")
        return name


def number(x: float) -> str:
    """It reads back exactly."""
    if math.isfinite(x):
        return str(x)
    return "NAN" if math.isnan(x) else "INFINITY" if x > 0 else "-INFINITY"


def listed(numbers: np.ndarray | Sequence[float]) -> str:
    """As an initializer, which C does not let be empty."""
    texts = list(map(number, np.ravel(numbers).tolist())) or ["0"]
    lines = (", ".join(texts[i : i + PER_LINE]) for i in range(0, len(texts), PER_LINE))
    return "{" + ",\n  ".join(lines) + "}"


def quoted(text: str) -> str:
    """As a literal of UTF-8 that could end neither itself nor a comment, and has no trigraph."""
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?/' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(plain)}"'


def _vector(x: Operand) -> str:
    return x if isinstance(x, str) else f"ALL({number(float(x))})"
