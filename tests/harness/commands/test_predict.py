"""`predict` on the learn track."""

import math

import pytest

TWO_STEPS = """
t_end = 5
columns = ["A", "B", "flux"]
reactions = [{ equation = "A -> B", rate = "flux" }, { equation = "B ->", k = "k2" }]
species = { A = 1, B = 0 }
parameters = { flux = "k1 * A", k2 = 0.2 }
[learn]
unknown = { k1 = 0.1 }
data = { t = [0.5, 1, 2, 3, 5], A = [0.6703, 0.4493, 0.2019, 0.0907, 0.0183] }
"""


@pytest.fixture
def fitted(cli, problem_file, tmp_path):
    def fit(method, *options, text=TWO_STEPS):
        call = ("run", "--problem", problem_file(text), "--method", method, *options)
        assert cli(*call, "--no-figures", "--out", tmp_path).code == 0
        return next(tmp_path.glob("runs/*"))

    return fit


@pytest.mark.parametrize("true_value", ["", ', k1 = "9 + t"'])
def test_a_formula_column_takes_the_fitted_value(cli, fitted, true_value):
    run = fitted("least-squares", text=TWO_STEPS.replace("k2 = 0.2", f"k2 = 0.2{true_value}"))
    flux = cli("predict", run, "--times=2", "--param=A=3").csv().flux.item()
    assert flux == pytest.approx(3 * 0.8 * math.exp(-1.6), rel=1e-3)


def test_a_black_box_refuses_what_it_cannot_know(cli, fitted):
    call = ("predict", fitted("neural-ode", "--profile=smoke"), "--times=2")
    assert "k2 had one value in all of the data" in cli(*call, "--param=k2=5").refusal()
    assert "B had one value" in cli(*call, "--param=B=5").refusal()
    table = cli(*call, "--param=k2=0.2", "--param=A=0.9").csv()
    assert table.A.notna().all()
    assert table.flux.isna().all()
