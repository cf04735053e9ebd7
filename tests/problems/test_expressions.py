import contextlib
import math

import numpy as np
import pytest
import sympy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from problems.compiler.kernel import Columns, Kernel
from problems.errors import InputError
from problems.formulas.codegen import generate
from problems.formulas.equations import parse_equation
from problems.formulas.expressions import parse_expression
from problems.formulas.functions import TIME

VALUES = {"x": 2.0, "E": 3.0, "I": 5.0, "gamma": 7.0, "lambda": 0.5, "Br-": 11.0}
NAMES = {name: sympy.Symbol(name) for name in VALUES}


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * x - 6 / x / 3", 4),
        ("-x^2", -4),
        ("x**3**2", 512),
        ("2^-x", 0.25),
        ("E * I + gamma * lambda", 18.5),
        ("[Br-] - x", 9),
        ("1.0D-3 * x + .5e1", 5.002),
        (
            "exp(x) + log(E) + log10(I) + sqrt(x)",
            math.exp(2) + math.log(3) + math.log10(5) + 2**0.5,
        ),
        ("sin(pi * t) + COS(x)", math.sin(math.pi / 4) + math.cos(2)),
        ("abs(1 - E) + mod(gamma, E) + mod(-x, E)", 4),
        ("min(x, E, 1) + max(x, 1, E) + max(9, x)", 13),
        ("step(x - 2) + 10 * step(x - 1)", 10),
        ("0.1234567890123456 * x", 0.2469135780246912),
    ],
)
def test_expressions_have_their_usual_value(text, expected, library):
    function = generate([parse_expression(text, NAMES)], [TIME, *NAMES.values()], library)
    inputs = np.array([0.25, *VALUES.values()])
    (value,) = function(*(torch.tensor(inputs) if library == "torch" else inputs))
    assert float(value) == pytest.approx(expected, rel=1e-15, abs=0)


@pytest.mark.parametrize("library", ["numpy", "torch", "machine code"])
def test_a_whole_quotient_is_whole(library):
    expected = {
        "floor(x / 49)": 3,
        "mod(x, 49)": 0,
        "floor(x / p) + mod(x, p) + floor(2 * x / p)": 9,
        "floor(147 / p)": 3,
        "floor(x / (7 * p) * 7)": 3,
        "floor(2 * (x / 98))": 3,
        "floor(x / 24.5)": 6,
        "floor(5 * x / 49)": 15,
        "floor((x + 5) / 38) + floor((x - 44) / 103 + 1)": 6,
        "step(3 - x / 49) + step(3 - 147 / 49)": 0,
        "ceil(-x / 49)": -3,
        "floor(log10(x + 853)) + floor(log10(1000)) + ceil(log10(1 / (x + 853)))": 3,
    }
    names = {name: sympy.Symbol(name) for name in "xp"}
    formulas = [parse_expression(text, names) for text in expected]
    inputs = np.array([[147.0], [49.0]])
    if library == "machine code":
        function = generate(formulas, list(names.values()), "casadi")
        function = Kernel(function, [Columns(1)] * 2, [Columns(1)] * len(formulas))
    else:
        function = generate(formulas, list(names.values()), library)
    values = function(*(torch.tensor(inputs) if library == "torch" else inputs))
    assert dict(zip(expected, (value.item() for value in values), strict=True)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gama * x", "Did you mean 'gamma'"),
        ("2 x", "expected an operator"),
        ("(x + 1", r"expected '\)'"),
        ("", "found the end"),
        ("__import__('os').system('true')", "unknown function"),
        ("x.real", "expected an operator"),
        ("mod(x)", "takes 2"),
        ("1 / 0", "zero|finite"),
        ("x / (2 - 2)", "zero|finite"),
        ("sqrt(-1)", "finite real"),
        ("9^9^9^9^9", "finite real"),
        ("(" * 500 + "x" + ")" * 500, "nests deeper"),
        ("x+" * 60_000 + "x", "characters"),
    ],
)
def test_faulty_expressions_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_expression(text, NAMES)


PIECES = [
    *"+-*/^(),0129.xt ",
    "1e308",
    "**",
    "exp(",
    "log(",
    "sqrt(",
    "mod(",
    "max(",
    "step(",
    "sin(",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_an_expression_or_a_message(text):
    with contextlib.suppress(InputError):
        assert parse_expression(text, NAMES).free_symbols <= {NAMES["x"], TIME}


@pytest.mark.parametrize(
    ("text", "reactants", "products"),
    [
        ("2 B -> B + A", {"B": 2}, {"B": 1, "A": 1}),
        ("B+B=>2A", {"B": 2}, {"A": 2}),
        ("0.5 A → B", {"A": 0.5}, {"B": 1}),
        ("A ->", {"A": 1}, {}),
        ("-> A", {}, {"A": 1}),
        ("H+ + Br- -> 2 H+", {"H+": 1, "Br-": 1}, {"H+": 2}),
        ("1O2 -> 2 O(1D)", {"1O2": 1}, {"O(1D)": 2}),
    ],
)
def test_equations_as_people_type_them(text, reactants, products):
    equation = parse_equation(text, ["A", "B", "H+", "Br-", "1O2", "O(1D)"])
    assert (equation.reactants, equation.products) == (reactants, products)
