"""Rewrites an expression in Fortran, C or Matlab as one of a problem file."""

import re
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from problems.errors import InputError
from problems.formulas.expressions import MAX_DEPTH, MAX_LENGTH
from problems.readers.kpp import rate_laws
from problems.readers.kpp.rate_laws import INTRINSICS, RATE_LAWS

NAME = r"[A-Za-z_]\w*(?:%[A-Za-z]\w*)*"
#: A type in C, or the start of one in Fortran.
INTEGER_TYPE = r"int|integer|long|short|unsigned|signed|size_t|u?int\d+_t"
REAL_TYPE = r"real|double|float|kpp_real|long double"
_TOKEN = re.compile(
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)(?:_\w+|[fFlL]\b)?"
    rf"|(?P<name>{NAME})"
    r"|(?P<sign>\*\*|[^\s&])",
    re.ASCII,
)
_CAST = re.compile(rf"\((?:(?P<integer>{INTEGER_TYPE})|{REAL_TYPE}|KPP_REAL)\)")
_CLOSING = {"(": ")", "[": "]"}
_LARGEST_INTEGER = 2**63


class Value(NamedTuple):
    text: str
    #: As Fortran and C see it.
    is_integer: bool = False
    #: Of an integer, where plain arithmetic tells it.
    integer: int | None = None
    has_operator: bool = False

    @property
    def enclosed(self) -> str:
        return f"({self.text})" if self.has_operator else self.text


class Translator:
    """`look_up` gives the value of a variable, or of an array's element, such as `J(4)`."""

    def __init__(
        self, look_up: Callable[[str], Value], inline_functions: Container[str], language: str
    ) -> None:
        self.look_up = look_up
        self.inline_functions = inline_functions
        self.language = language

    def __call__(self, text: str, arguments: Mapping[str, Value] | None = None) -> Value:
        if len(text) > MAX_LENGTH:
            raise InputError(f"the expression is over {MAX_LENGTH:,} characters; shorten it.")
        parser = _TypedParser(self, text, arguments or {})
        value = parser.sum()
        if parser.tokens:
            raise parser.expected("an operator or a semicolon")
        return value

    def call(self, name: str, arguments: list[Value]) -> Value:
        if (key := name.upper()) in self.inline_functions:
            raise InputError(f"the function {name} is inline code, which is never run.")
        if self.language == "MATLAB":
            return self._applied("MODULO" if key == "MOD" else name, arguments)
        if self.language == "C" and key == "ABS":  # it takes an integer; fabs takes a double
            arguments = list(map(self.truncated, arguments))
        if key in rate_laws.KEEP_INTEGERS and all(value.is_integer for value in arguments):
            name, is_integer = rate_laws.OF_INTEGERS.get(key, name), True
        else:
            is_integer = self.language != "C" and key in rate_laws.GIVE_INTEGERS
        return self._applied(name, arguments)._replace(is_integer=is_integer)

    def truncated(self, value: Value) -> Value:
        return value if value.is_integer else Value(self._applied("INT", [value]).text, True)

    def joined(self, left: Value, sign: str, right: Value) -> Value:
        text = f"{left.text} {sign} {right.text}" if left.text else sign + right.text
        if not (left.is_integer and right.is_integer):
            if sign == "%":
                raise InputError("% takes two integers; use fmod.")
            return Value(text, has_operator=True)
        a, b = left.integer, right.integer
        exact = None if a is None or b is None else _exactly(a, sign, b)
        is_literal = a is not None and b is not None and "[" not in text  # no --param can change it
        if sign in ("+", "-", "*") or (is_literal and exact is not None and sign != "%"):
            return Value(text, True, exact, has_operator=True)
        if is_literal and (sign == "/" or (sign == "**" and b is not None and b < 0)):
            raise InputError(
                f"Fortran and C drop the fraction of {a} {sign} {b}, as both are integers; write "
                f"{a}.0 to keep it."
            )
        if sign == "**":
            return self.truncated(Value(text, has_operator=True))._replace(integer=exact)
        law = "_QUOTIENT" if sign == "/" else "_REMAINDER"
        return Value(self._applied(law, [left, right]).text, True, exact)

    def _applied(self, name: str, arguments: list[Value]) -> Value:
        key = re.sub("_[SD]P$", "", name.upper())  # KPP has each law in two precisions
        if key in INTRINSICS:
            ours, count = INTRINSICS[key]
            if len(arguments) != (count or max(2, len(arguments))):
                raise InputError(f"{name} takes {count or '2 or more'} argument(s).")
            return Value(f"{ours}({', '.join(argument.text for argument in arguments)})")
        if rate_laws.ACTIVATION.match(f"{name}("):
            raise InputError(
                f"{name} gives two values. Assign it to an array k in #INLINE F90_RCONST, and use "
                "k(ASSOC) or k(DISSOC)."
            )
        if key not in RATE_LAWS:
            raise InputError(f"the function {name} is not one of KPP's standard rate laws.")
        names, formula = RATE_LAWS[key][0].split(), RATE_LAWS[key][1]
        if len(arguments) != len(names):
            raise InputError(f"{name} takes {len(names)} argument(s), not {len(arguments)}.")
        given = {n: Value(value.enclosed) for n, value in zip(names, arguments, strict=True)}
        reals = Translator(self.look_up, (), "MATLAB")  # neither integers nor the model's functions
        if len(text := reals(formula, given).enclosed) > MAX_LENGTH:
            raise InputError(f"written out, the rate law is over {MAX_LENGTH:,} characters.")
        return Value(text)


def _exactly(a: int, sign: str, b: int) -> int | None:
    """None if the result is no whole number, or a huge one."""
    if sign == "**":
        result = a ** min(b, 64 + b % 2) if b >= 0 else None
    elif sign == "/":
        result = a // b if b and not a % b else None
    else:
        result = {"+": a + b, "-": a - b, "*": a * b}.get(sign)
    return result if result is not None and abs(result) < _LARGEST_INTEGER else None


class _TypedParser:
    """Recursive descent, as for a problem file's expressions; this one keeps track of integers."""

    def __init__(self, translator: Translator, text: str, arguments: Mapping[str, Value]) -> None:
        self.translator = translator
        self.joined = translator.joined
        self.text = text
        self.arguments = arguments
        self.tokens = [(m.lastgroup, m[m.lastgroup or 0]) for m in _TOKEN.finditer(text)][::-1]
        self.depth = 0

    def sum(self) -> Value:
        value = self.product()
        while sign := self.take("+-"):
            value = self.joined(value, sign, self.product())
        return value

    def product(self) -> Value:
        value = self.signed()
        while sign := self.take("*/%"):
            value = self.joined(value, sign, self.signed())
        return value

    def signed(self) -> Value:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"the expression nests deeper than {MAX_DEPTH} levels; flatten it.")
        if sign := self.take("+-"):
            value = self.joined(Value("", True, 0), sign, self.signed())
        elif cast := self.cast():
            value = cast(self.signed())
        else:
            value = self.atom()
            if sign := self.take(["**", "^"]):
                exponent = self.signed()
                are_integers = value.is_integer and exponent.is_integer
                if are_integers and (sign, self.translator.language) == ("^", "C"):
                    raise InputError("between integers, C's ^ is no power; use pow.")
                value = self.joined(value, "**", exponent)
        self.depth -= 1
        return value

    def cast(self) -> Callable[[Value], Value] | None:
        ahead = "".join(word for _, word in self.tokens[:-4:-1])
        if self.translator.language != "C" or not (found := _CAST.fullmatch(ahead)):
            return None
        del self.tokens[-3:]
        return self.translator.truncated if found["integer"] else lambda v: Value(v.enclosed)

    def atom(self) -> Value:
        if self.take("("):
            inner = self.sum()
            self.close(")")
            return Value(inner.enclosed, inner.is_integer, inner.integer)
        if not self.tokens or self.tokens[-1][0] == "sign":
            raise self.expected("a number or a name")
        kind, word = self.tokens.pop()
        if kind == "number":
            return self.number(word)
        if bracket := self.take("(["):
            return self.call(word, _CLOSING[bracket])
        return self.arguments.get(word) or self.translator.look_up(word)

    def number(self, word: str) -> Value:
        if self.translator.language == "MATLAB" or not word.isdigit() or len(word) > 18:
            return Value(word.lower().replace("d", "e"))
        if self.translator.language == "C" and re.match("0+[1-9].|0+[89]", word):
            raise InputError(f"C takes {word} for an octal number; drop the leading zero.")
        return Value(word, True, int(word))

    def call(self, name: str, closing: str) -> Value:
        ahead = [word for _, word in self.tokens[:-3:-1]]
        if name.upper() not in INTRINSICS | RATE_LAWS and closing in ahead:
            index = ahead[: ahead.index(closing)]
            del self.tokens[-1 - len(index) :]
            return self.translator.look_up(f"{name}({''.join(index)})")
        arguments = [self.sum()]
        while self.take(","):
            if name.upper() in rate_laws.TAKE_A_KIND:
                self.skip_to(closing)
            else:
                arguments.append(self.sum())
        self.close(closing)
        return self.translator.call(name, arguments)

    def skip_to(self, closing: str) -> None:
        depth = 0
        while self.tokens and (depth or self.tokens[-1][1] != closing):
            depth += {"(": 1, ")": -1}.get(self.tokens.pop()[1], 0)

    def take(self, signs: str | list[str]) -> str | None:
        return self.tokens.pop()[1] if self.tokens and self.tokens[-1][1] in list(signs) else None

    def close(self, bracket: str) -> None:
        if not self.take(bracket):
            raise self.expected(f"'{bracket}'")

    def expected(self, what: str) -> InputError:
        found = f"'{self.tokens[-1][1]}'" if self.tokens else "the end"
        return InputError(f"expected {what} but found {found} in '{self.text:.80}'.")
