import shutil
from math import exp, log10

import numpy as np
import pytest
from samples import DATA, ROOT
from scipy.integrate import solve_ivp

from problems.kinetics.symbolic import Linearised
from problems.problem import load_problem
from problems.readers.toml import to_toml
from problems.solvers.batches import solve_one

SMOG = DATA / "kpp" / "smog.def"


def model(rate="2.0", init="", rest="", equation="A = B", language="F90"):
    """The equation stands on line 4, and `init` starts on line 8."""
    return (
        f"#DEFVAR A = IGNORE; B = IGNORE;\n#DEFFIX M = IGNORE;\n#EQUATIONS\n"
        f"<R1> {equation} : {rate};\n"
        "#INITVALUES CFACTOR = 2.0e13; A = 0.5e-13; M = 1.5e-13;\n"
        f"#INLINE {language}_INIT\n      TEND = 1; TEMP = 250;\n{init}\n#ENDINLINE\n{rest}"
    )


def inline(kind, code):
    return f"#INLINE {kind}\n{code}\n#ENDINLINE\n"


@pytest.fixture
def written(tmp_path):
    """The model's path, or that of a problem file with the further `keys`."""

    def write(text, keys=None):
        (path := tmp_path / "box.def").write_text(text)
        if keys is not None:
            (path := tmp_path / "box.toml").write_text(f'mechanism = "box.def"\n{keys}')
        return path

    return write


def rates(path, t=0.0, state=None):
    own = load_problem(path).declared
    return own.system.rhs(t, own.initial if state is None else np.array(state, float))


def sun(t):
    hour = t / 3600 % 24
    return (1 + np.cos(np.pi * ((2 * hour - 24) / 15) ** 2)) / 2 * (4.5 <= hour <= 19.5)


def smog_rates(t, y, temperature=290):
    no, no2, o3, voc, ro2 = y
    r = [8e-3 * sun(t) * no2, 2e-12 * exp(-1400 / temperature) * no * o3, 1e-17 * voc * o3]
    r += [8e-12 * ro2 * no, 2e-38 * (temperature / 300) ** -1.8 * no**2 * 2.1e5 * 2.5e13]
    made = r[0] - r[1] - r[3] - 2 * r[4]
    return [made, -made, r[0] - r[1] - r[2] - 1e-5 * o3, -0.8 * r[2], 1.5 * r[2] - r[3]]


def test_a_model_is_solved_through_sunset_as_its_equations_say(cli):
    table = cli("reference", SMOG, "--times", "65000,75600", "--param", "TEMP=280").csv()
    assert list(table) == ["t", "NO", "NO2", "O3", "VOC", "RO2", "O2"]
    start = np.array([0.02, 0.01, 1e-3, 0.2, 1e-3]) * 2.5e13
    keys = {"t_eval": table.t, "args": (280,), "rtol": 1e-9, "atol": 1e-2}
    truth = solve_ivp(smog_rates, (61200, 75600), start, "LSODA", **keys).y.T
    np.testing.assert_allclose(table.iloc[:, 1:6], truth, rtol=1e-6, atol=1e2)
    assert list(table.O2) == [5.25e18] * 2


def test_the_example_of_the_docs_overrides_the_model_and_adds_tracks(tmp_path):
    shutil.copytree(SMOG.parent, tmp_path, dirs_exist_ok=True)
    page = (ROOT / "docs" / "kpp.md").read_text(encoding="utf-8")
    (path := tmp_path / "mine.toml").write_text(page.split("```toml")[1].split("```")[0])
    problem = load_problem(path)
    assert problem.tracks == ("solve", "learn", "emulate")
    assert list(problem.grid[[0, -1]]) == [61200, 72000]
    start = [1e12, 2.5e11, 2.5e10, 5e12, 2.5e10]
    np.testing.assert_allclose(
        rates(path, 62000)[:5], smog_rates(62000, start, 285 + 10 * sun(62000))
    )


def test_the_problem_that_a_run_stores_needs_no_file_of_the_model(written, problem_file):
    path = written(model("ARR_ab(2.0, 250.0) * J(4)", "J(4) = 3\nTEMP = 2 * TEMP"))
    stored = problem_file(to_toml(load_problem(path).definition))
    path.unlink()
    assert rates(stored)[1] == pytest.approx(6 * exp(-0.5))


def troe(low, high, fc, width=1):
    return low / (1 + low / high) * fc ** (1 / (1 + (log10(low / high) / width) ** 2))


LIMITS = 3e-19 * 1.2**2 * 1e19, 5 * 1.2**0.5, 0.4


@pytest.mark.parametrize(
    ("rate", "k"),
    [
        ("1.0D-3 + 2._dp + .5e+0_8", 2.501),
        ("-2**2 + 2.**3**2 / 4 / 2 + 6/3", 62),
        ("DEXP(1d0) * alog10(100.) * pow(2, 3) * MAX(1, 2, 3) * dble(2)", 96 * np.e),
        ("arr_ABC(2., 500., - 2.) + ARR(2, 500, -2)", 4 * exp(-2) * 1.2**2),
        ("ARR_ab(2., 250.) + ARR_ac(3., 1.) + ARR2(5., 500.)", 2 / np.e + 2.5 + 5 * exp(2)),
        ("EP3(1., 250., 1e-19, -250.)", exp(-1) + 2 * exp(1)),
        ("EP2(1., 250., 3., 0., 1e-19, -250.)", exp(-1) + 2 * np.e / (1 + 2 * np.e / 3)),
        ("FALL(1e-19, 250., -2., 5., 500., 1., .6)", troe(2.88 / np.e, 5 * exp(-2) / 1.2, 0.6)),
        ("k_3rd(temp, 1e19, 3e-19, 2., 5., .5, .4)", troe(*LIMITS)),
        ("k_3rd_iupac(temp, 1e19, 3e-19, 2., 5., .5, .4)", troe(*LIMITS, 0.75 - 1.27 * log10(0.4))),
        ("k3rd_jpl(1e19, 3e-19, 2., 5., .5, .4)", troe(*LIMITS)),
        ("k3rd_iupac_dp(1e19, 3e-19, 2., 5., .5, .4)", troe(*LIMITS, 0.75 - 1.27 * log10(0.4))),
        ("k_arr(2., 1000., TEMP)", 2 * exp(4 - 3.354)),
        ("C(ind_M) * FIX(indf_m) {a comment; with signs} + VAR(ind_A)", 10),
    ],
)
def test_rate_laws(written, rate, k):
    assert rates(written(model(rate)))[1] == pytest.approx(k, rel=1e-12)


@pytest.mark.parametrize(
    "start", ["k = k3rd_jpl_activation(", "k(:) = k_3rd_jpl_activation(TEMP, "]
)
def test_chemical_activation_has_two_channels(written, start):
    code = inline("F90_RCONST", f"REAL(dp) :: k(2)\n{start}1d19, 3d-19, 2., 5., .5, 7., 250.)")
    joined = troe(3 * (298 / 250) ** 2, high := 5 * (298 / 250) ** 0.5, 0.6)
    for rate, k in {"k(ASSOC)": joined, "k(2)": 7 / np.e * (1 - joined / high)}.items():
        assert rates(written(model(rate, rest=code)))[1] == pytest.approx(k, rel=1e-12)


def test_a_quotient_of_integers_drops_its_fraction_along_the_solution(cli, written):
    path = written(model("1.0d-5*(FLOOR(TIME/3600.0d0)/24)", "TEND = 1e5"))
    assert list(cli("reference", path, "--times", "8e4,1e5").csv().A) == pytest.approx(
        [1, exp(-0.136)]
    )


@pytest.mark.parametrize(
    ("language", "code", "rate", "k"),
    [
        ("F90", "INTEGER n\nn = 7.9", "n / 2 - (-n) / 2 + n / 2.", 9.5),
        ("F90", "INTEGER(4) :: n(2)\nn(1) = 49", "n(1) / 49 + MOD(n(1), 49) + 2**(-n(1))", 1),
        ("F90", "x = -2.5", "MAX(NINT(x), -9) / (-2) + ABS(INT(x)) / 3 + CEILING(-x) / 2", 2),
        ("F90", "x = -2.5", "MODULO(INT(x), 5) / 2 - MOD(x, 2.) + REAL(FLOOR(-x), dp) / 8", 1.75),
        ("F77", "      INTEGER*4 N\n      PARAMETER (N = 7)", "N / 2", 3),
        ("C", "unsigned long n = 7; double x = 7.5;", "n / 2 + n%4 + floor(x) / 2", 9.5),
        ("C", "int n = 7; double x = 7.5;", "(double) n / 2 + (int) x / 2 + abs(-x)", 13.5),
        ("MATLAB", "n = 7", "floor(n) / 2 + mod(-1, 3)", 5.5),
    ],
)
def test_integers_are_those_of_the_language(written, language, code, rate, k):
    assert rates(written(model(rate, code, language=language)))[1] == pytest.approx(k)


def test_an_integer_stays_one_when_it_is_given_another_value(written):
    text = model("n / 2", "INTEGER :: n = 4")
    assert rates(written(text, "parameters.n = 7"))[1] == pytest.approx(3)
    own = load_problem(written(text), {"n": 7}).declared
    assert own.system.rhs(0, own.initial)[1] == pytest.approx(3)


def test_c_counts_coefficients_from_zero(written):
    more = "#EQUATIONS A = B : 5; A = B : 10 * RCONST[1];"
    assert rates(written(model(rest=more, language="C")))[1] == pytest.approx(57)


def test_stray_marks_between_entries_are_passed_over(written):
    more = "#EQUATIONS A = B : 1; {one source},{another}.\nA = B : 4; {last}},"
    assert rates(written(model(rest=more)))[1] == pytest.approx(7)


def test_the_sun_follows_kpps_curve_on_every_day(written):
    system = load_problem(written(model("SUN"))).declared.system
    times = np.linspace(0, 3 * 86400, 101)
    found = system.rhs(times, np.ones((101, 3)))[:, 1]
    np.testing.assert_allclose(found, list(map(sun, times)), atol=1e-14)


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("a + A + hv = 1.5b+.5 B + PROD", [-16, 16, 0]),
        ("2A + M = 1e-1B + M", [-48, 2.4, 0]),
        ("A = 2 A - 0.5 B + -1 M", [4, -2, 0]),
        ("PROD = A", [2, 0, 0]),
        ("B = ", [0, -10, 0]),
    ],
)
def test_equations(written, equation, expected):
    assert rates(written(model(equation=equation)), state=[2, 5, 3]) == pytest.approx(expected)


def test_defaults_and_kinds_of_species_and_cfactor(written):
    text = model(rest="#setvar M; #SetFix b;\n#INITVALUES FIX_SPEC = 4e-13;")
    own = load_problem(written(text), {"CFACTOR": 1e13}).declared
    assert own.fixed == ("B",)
    assert own.initial == pytest.approx([0.5, 4, 1.5])


F90 = """  real(dp) :: unused(3), x = 2.0_dp  ! k = 9
  INTEGER, PARAMETER :: j_no2 = 4
  k = 1; K = k + &
     & x * temp
  PRINT *, "k = 9; CALL me"
  DO i = 1, NVAR
    RTOL(i) = 1d-4
  END DO
  J(j_no2) = k / 167
  k = J(4)"""
F77 = "C     k = 9\n      k = 1.0D0 +\n     &    2.0D0"
C = "/* k = 9;\n */ double x = 2; // k = 9;\n for (i=0; i<3; i++) { RTOL[i] = 1; }\n k = x +\n 1;"
MATLAB = "global k % k = 9\nk = 1/2 + ...\n 2.5;"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("F90", F90),
        ("F90", "k = 3\nIF (k /= 2) PRINT *, k"),
        ("F77", F77),
        ("F77", "\tk = 1\n\t1 + 2"),
        ("C", C),
        ("C", "double j = 0, k = 0; j = k = 3;"),
        ("C", "int n; k = n = 3.5;"),
        ("C", "k = 1; j = 2, k = fmax(((((j)))), 3);"),
        ("MATLAB", MATLAB),
        ("MATLAB", "j = 1, k = 3\n%{\nk = 9\n%}"),
    ],
    ids=len,
)
def test_plain_assignments_are_read_in_every_language(written, language, code):
    assert rates(written(model("k", code, language=language)))[1] == pytest.approx(3)


def test_the_named_language_is_the_one_that_is_read(written):
    other = inline("C_INIT", "TEND = 1; k = 5;")
    assert rates(written(model("k", "k = 3", other)))[1] == pytest.approx(3)
    assert rates(written(model("k", "k = 3", f"{other}#LANGUAGE c")))[1] == pytest.approx(5)


def test_init_holds_at_the_start_and_rconst_at_all_times(written):
    init = "C(ind_B) = 2 * C(ind_M)\nfirst = C(ind_B)"
    rconst = inline("F90_RCONST", "CALL Update_SUN()\nM = C(ind_B) + TIME")
    path = written(model("first * M", init, rconst))
    assert rates(path)[1] == pytest.approx(36)
    assert rates(path, t=1.0, state=[1, 10, 3])[1] == pytest.approx(66)


def test_a_coefficient_may_use_an_earlier_one_and_a_name_like_its_own(written):
    more = "#EQUATIONS <R1> A = 2B : k_1 * RCONST(1);"
    assert rates(written(model(rest=more), "[parameters]\nk_1 = 5"))[1] == pytest.approx(22)


OWN_LAW = inline("F90_RATES", "REAL FUNCTION ARR2(a, b)\n ARR2 = a\nEND FUNCTION")
SETTER = inline("C_RATES", "int f() { k = 2; return 0; }")
SAVED = inline("F90_RCONST", "REAL :: k = 0\nk = k + 1")
WARMING = inline("F90_UTIL", "SUBROUTINE warm\n TEMP = 300\nEND SUBROUTINE")


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        (model("k_het"), "k_het", "line 4: no plain assignment gives k_het a value"),
        (model("j(4)"), "J(4)", "line 4: no plain assignment gives j(4)"),
        (model("M"), "M_", "The species is C(ind_M)"),
        (model("k", "k = 1\nIF (TEMP > 0) k = 2"), "k", "line 9: k is set by code"),
        (model("k", "if (TEMP > 0) then\nk = 2\nendif"), "k", "line 9: k is set by code"),
        (model("k", "k = 1\nGO TO 5\nk = 2"), "k", "line 10: k is set by code"),
        (model("k", "k = 1;\nk *= 2;", language="C"), "k", "line 9: k is set by code"),
        (model("k", "k = 1;\n++k;", language="C"), "k", "line 9: k is set by code"),
        (model("k", "k = 1;\nj = 2 * (k = 3);", language="C"), "k", "line 9: k is set by code"),
        (model("k", "k = 1;\nj = f();", SETTER, language="C"), "k", "line 9: k is set by code"),
        (model("k", "k = 010;", language="C"), "k", "line 8: C takes 010 for an octal"),
        (model("k", "k = 2^3;", language="C"), "k", "line 8: between integers, C's ^"),
        (model("k", "k = 1\nCONTAINS\nk = 2"), "k", "line 10: k is set by code"),
        (model("k", rest=SAVED), "k", "line 12: k is used before"),
        (model("k3rd_jpl_activation(1, 2, 3, 4, 5, 6, 7)"), "k_R1", "use k(ASSOC) or k(DISSOC)"),
        (model("J(1)", "J(1) = 1\nJ(:) = 2"), "J(1)", "line 9: J(1) may be set"),
        (model("k", "k = 1", inline("F90_RCONST", "k = 2*k")), "k", "line 11: k is used before"),
        (model("TROE(1., 2.)"), "k_R1", "line 4: the function TROE is not one of KPP's"),
        (model("ARR2(1., 2.)", rest=OWN_LAW), "k_R1", "line 4: the function ARR2 is inline code"),
        (model("TEMP**(1/2)"), "k_R1", "line 4: Fortran and C drop the fraction of 1 / 2"),
    ],
    ids=lambda value: value[:30] if "#" not in value else "",
)
def test_what_only_code_could_tell_is_refused_until_a_problem_file_gives_it(
    cli, written, text, name, said
):
    refusal = cli("reference", written(text), "--times", 1).refusal()
    assert said in refusal
    assert "box.def: line" in refusal
    assert rates(written(text, f"[parameters]\n{name} = 7"))[1] == pytest.approx(7)


def test_a_problem_file_must_give_what_a_call_is_known_to_set(cli, written):
    text = model("TEMP", "CALL warm()", WARMING)
    path = written(text, 'skip_calls = ["warm"]\n[species]\nA = 2')
    assert "line 8: TEMP is set by code" in cli("inspect", path).refusal()
    assert rates(written(text, 'skip_calls = "WARM"\nparameters.temp = 7'))[1] == pytest.approx(7)


@pytest.mark.parametrize(
    ("code", "language", "name"),
    [
        ("IF (windy) CALL read_weather(1)", "F90", "read_weather"),
        ("READ (5, *) wind", "F90", "READ"),
        ("C(:) = 0", "F90", "C"),
        ("C(ind_A:ind_B) = 0", "F90", "C"),
        ("EQUIVALENCE (a, b)", "F90", "EQUIVALENCE"),
        ("j = 1, blow(j == 1);", "C", "blow"),
        ("read_weather();", "C", "read_weather"),
    ],
)
def test_a_call_is_skipped_only_by_its_name(cli, written, code, language, name):
    text, values = model("TEMP", code, language=language), "\n[species]\nA = 2"
    assert f'skip_calls = ["{name}"]' in cli("inspect", written(text, values)).refusal()
    assert "unknown call" in cli("inspect", written(text, 'skip_calls = ["other"]')).refusal()
    assert rates(written(text, f'skip_calls = ["{name}"]{values}'))[1] == pytest.approx(500)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (model(equation="A = Bb"), "line 4: unknown species 'Bb'. Did you mean 'B'?"),
        (model(equation="0.5 A = B"), "line 4: the reactant A has the coefficient 0.5"),
        (model(equation="A B = B"), "line 4: expected a term"),
        (model("1.0\n<R2> B = A : 1.0"), "line 4: expected one entry"),
        (model("ARR_ab(1.)"), "line 4: ARR_ab takes 2 argument(s), not 1"),
        (model("1.0 / 0.0"), "line 4: '1.0 / 0.0'"),
        (model("(" * 60 + "1" + ")" * 60), "nests deeper"),
        (model("FALL(" * 12 + "1" + ",1,1,1,1,1,1)" * 12), "written out, the rate law is over"),
        (model(rest="#DEFVAR\n\n a = IGNORE;"), "line 12: a is declared twice"),
        (model(rest="#INITVALUES B = 1"), "line 10: 'B = 1' has no semicolon"),
        (model(rest="{ never closed"), "line 10: this comment never ends"),
        (model(rest="#INLINE F90_INIT\n"), "line 10: #INLINE needs"),
        (model(rest=inline("F90_INTI", "")), "line 10: unknown kind of #INLINE 'F90_INTI'"),
        (model(rest="#LUMP A + B : A;"), "line 10: #LUMP is not supported"),
        (model(rest="#EQUATION"), "Did you mean '#EQUATIONS'?"),
        (model(rest="#INCLUDE gone.eqn"), "line 10: #INCLUDE gone.eqn: there is no file"),
        (model(rest="#MODEL box"), "would include itself"),
        (model(init="C(:) = 0"), "line 8: 'C(:) = ...' is code"),
        (model().replace("TEND = 1;", ""), "add --t-end"),
        ("My model\n" + model(), "line 1: expected a section"),
        ("", "no #EQUATIONS"),
    ],
    ids=lambda value: value[:30] if "#DEF" not in value else "",
)
def test_mistakes_are_refused_by_name_and_line(cli, written, text, said):
    assert said in cli("inspect", written(text)).refusal()


def test_a_typing_mistake_in_the_problem_file_is_refused(cli, written):
    path = written(model("TEMP"), "[parameters]\nTEMPP = 280")
    assert "Did you mean 'TEMP'?" in cli("inspect", path).refusal()


def test_includes_are_found_in_kpps_folder_and_bounded(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "models").mkdir()
    monkeypatch.setenv("KPP_HOME", str(tmp_path))
    text = "{ M\xfcller }" + model().replace("\n", "\r\n")
    (folder / "box.def").write_bytes(text.encode("latin-1"))
    (path := tmp_path / "main.KPP").write_text("#MODEL box\n#INTEGRATOR rosenbrock\n#DRIVER ./mine")
    assert rates(path)[1] == pytest.approx(2)
    for level in range(9):
        (folder / f"{level}.def").write_text(f"#MODEL {level + 1}\n" * 9 * (level < 8))
    (folder / "8.def").write_text("\n#LUMP")
    assert "0.def: 8.def, line 2: #LUMP" in cli("inspect", folder / "0.def").refusal()
    (folder / "8.def").write_text("")
    assert "1,000 files" in cli("inspect", folder / "0.def").refusal()


CONSTANTS = """MODULE constants
  USE box_Global, ONLY: C, TEMP
  INTEGER, PARAMETER :: J_NO2 = 4
  REAL(dp) :: KA, unused, &
     H2O
  REAL(dp), DIMENSION(9) :: J
CONTAINS
  REAL(dp) FUNCTION twice(x)
    twice = 2 * x
  END FUNCTION
  SUBROUTINE define(warmth, peroxy)
    REAL(dp), INTENT(IN) :: warmth, peroxy
    REAL(dp) :: k
    k = warmth / 50.
    KA = k * H2O + peroxy
    unused = twice(k)
    CALL light
  END SUBROUTINE define
  SUBROUTINE light
    J(J_NO2) = 2.E0
  END SUBROUTINE
END MODULE constants
"""
PEROXY = """k = 100.
RO2 = 0.
IF (ind_A > 0) RO2 = RO2 + C(ind_A)
IF (ind_GONE>0) RO2 = RO2 + C(ind_GONE)
IF (ind_M > 0) RO2 = RO2 + C(ind_M)
CALL define(TEMP + 50., RO2)"""


@pytest.fixture
def exported(written, tmp_path):
    """As the MCM's: the rate is k + J(4) * (6 * H2O + RO2), where RO2 = A = 1."""
    (tmp_path / "Constants.F90").write_text(CONSTANTS)
    (tmp_path / "box_Global.f90").write_text("MODULE box_Global\nINTEGER :: ind_A = 1\nEND")
    code = inline("F90_RCONST_USE", "USE constants") + inline("F90_RCONST", PEROXY)
    return lambda keys, rate="k + J(J_NO2) * KA": written(
        model(rate, rest=f"#DEFVAR H2O = IGNORE;\n{code}"), keys
    )


def test_a_called_routine_is_read_from_the_module_beside_the_model(cli, exported):
    assert rates(exported("parameters.H2O = 3"))[1] == pytest.approx(138)
    assert rates(exported('[parameters]\nH2O = 3\n"J(4)" = 1\nunused = 1'))[1] == pytest.approx(119)
    found = cli("reference", exported("parameters.H2O = 3", "H2O"), "--param", "H2O=1").csv()
    assert found.A.iloc[-1] == pytest.approx(exp(-1))
    assert "Constants.F90, line 15: no plain assignment" in cli("inspect", exported("")).refusal()
    refusal = cli("inspect", exported("parameters.H2O = 3", "unused")).refusal()
    assert "twice" in refusal


def test_what_a_skipped_routine_sets_is_given_and_the_peroxy_sum_is_kept(cli, exported, tmp_path):
    skip, rate = 'skip_calls = ["define"]\n[parameters]\n', "KA * RO2"
    assert "KA is set by code" in cli("inspect", exported(skip, rate)).refusal()
    assert rates(exported(f'{skip}KA = 5\n"J(J_NO2)" = 1', rate))[1] == pytest.approx(5)
    (tmp_path / "Constants.F90").unlink()
    assert rates(exported(f"{skip}KA = 5", rate))[1] == pytest.approx(5)


def test_a_routine_that_calls_itself_is_refused(cli, exported, tmp_path):
    (tmp_path / "Constants.F90").write_text(CONSTANTS.replace("J(J_NO2) = 2.E0", "CALL light"))
    assert "no recursion" in cli("inspect", exported("")).refusal()


def test_a_long_sum_of_species_does_not_fill_the_jacobian(problem_from):
    names = [f"R{i}" for i in range(32)]
    steps = ", ".join(f'{{ equation = "{name} -> P", k = "0.5 * RO2" }}' for name in names)
    species = "".join(f"{name} = {1 / 32}\n" for name in names)
    total = f'[parameters]\nRO2 = "{" + ".join(names)}"'
    problem = problem_from(f"t_end = 2\nreactions = [{steps}]\n[species]\nP = 0\n{species}{total}")
    system, y, end = problem.model.system, np.linspace(1, 2, 33), np.array([2.0])
    steps = [(system.rhs(0, y + h) - system.rhs(0, y - h)) / 2 for h in np.eye(33)]
    assert system.jacobian(0, y) == pytest.approx(np.transpose(steps))
    assert len(Linearised(system).pattern) < 5 * 33
    assert problem.reference(end)[0, 0] == pytest.approx(0.5, rel=1e-8)
    assert solve_one(problem.model, end, 1e-8, np.full(33, 1e-12))[0, 0] == pytest.approx(0.5)
