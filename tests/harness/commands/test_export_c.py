import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from exported_c import FAST, STRICT, Chemistry, compiled, run
from samples import AWKWARD, CHAIN, DATA, ROOT, chain_solution, one_reaction

import stiffbench
from problems.problem import load_problem
from problems.solvers.rosenbrock import machine_code, step

#: Quick to compile.
PLAIN = ("-O0",)


@pytest.fixture(scope="module")
def exported(cli, tmp_path_factory):
    def export(*arguments):
        folder = tmp_path_factory.mktemp("c")
        result = cli("export", *arguments, "--c", folder)
        assert result.code == 0, result.err
        return folder

    return export


@pytest.fixture(scope="module")
def h2_folder(exported):
    folder = exported("h2-ignition")
    run("gcc", *FAST, *STRICT, "-fPIC", "-c", "chemistry.c", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def h2(h2_folder):
    run("gcc", "-shared", "chemistry.o", "-o", "h2.so", "-lm", cwd=h2_folder)
    return Chemistry(h2_folder / "h2.so")


def along(name, count):
    """States of the problem's own solution, and the times of those."""
    problem = load_problem(name)
    rows = np.linspace(0, len(problem.grid) - 2, count).astype(int)
    return problem.solution_at(problem.grid)[rows], problem.grid[rows]


def heated(chemistry, temperatures):
    states = np.tile(chemistry.initial, (len(temperatures), 1))
    states[:, 0] = temperatures
    return states


def assert_close(found, wanted, share):
    assert (np.abs(found - wanted) <= share * np.abs(wanted).max(axis=0)).all()


@pytest.mark.parametrize("rtol", [0.1, 1e-3, 1e-6])
@pytest.mark.parametrize("count", [1, 13, 150])
def test_a_gas_is_the_python_call_to_rounding(h2, count, rtol):
    states, random = along("h2-ignition", count)[0], np.random.default_rng(0)
    dt, pressure = 10 ** random.uniform(-7, -4, count), random.uniform(5e4, 5e5, count)
    solver = stiffbench.solver("h2-ignition", rtol)
    assert (h2.species, h2.parameters) == (solver.species, ["pressure"])
    wanted = solver.step(states, dt, pressure=pressure)
    assert_close(h2.step(states, dt, pressure[:, None], rtol), wanted, 1e-9)


@pytest.mark.parametrize(
    ("compiler", "flags"), [("clang", FAST), ("gcc", ("-O2", "-std=c99", "-pedantic"))]
)
def test_other_compilers_and_processors_give_the_same(h2, h2_folder, compiler, flags):
    states = heated(h2, np.linspace(900, 2000, 70))
    assert_close(
        compiled(h2_folder, compiler, flags).step(states, 1e-4), h2.step(states, 1e-4), 1e-9
    )


def test_fast_math_is_refused(h2_folder):
    with pytest.raises(AssertionError, match="-fno-fast-math"):
        run("gcc", "-Ofast", "-E", "chemistry.c", "-o", "unused", cwd=h2_folder)


def test_no_ignition_is_skipped_and_no_undershoot_grows(h2):
    fresh = heated(h2, np.linspace(1000, 2300, 50))
    burnt = h2.step(fresh, 1e-3, rtol=1e-8)
    assert burnt[:, 0].min() > 2500
    undershot = np.where(fresh == 0, -1e-9, fresh)
    for states in (fresh, undershot):
        assert np.abs(h2.step(states, 1e-3, rtol=0.5) - burnt)[:, 0].max() < 5


def test_a_trace_that_a_step_flips_below_zero_does_not_run_away(h2):
    random = np.random.default_rng(0)
    states, dt = heated(h2, random.uniform(900, 1500, 8000)), 10 ** random.uniform(-5, -2, 8000)
    assert h2.step(states, dt, random.uniform(3e4, 5e5, (8000, 1)), 1e-2).min() > -1e-6


def test_bad_cells_are_counted_and_keep_their_state(h2):
    states, dt, pressure = heated(h2, [1500.0] * 12), np.full(12, 1e-5), np.full((12, 1), 1e5)
    states[:4, 0], states[4, 3], states[5, 1:] = [np.nan, -1, 1e-3, 2e4], np.inf, 1
    dt[6:9], pressure[9], dt[10] = [-1e-5, np.nan, np.inf], -1e5, 0
    after, reasons = h2.judged(states, dt, pressure)
    assert reasons.tolist() == [-1] * 10 + [0, 0]
    np.testing.assert_array_equal(after[:-1], states[:-1])
    np.testing.assert_array_equal(after[-1:], h2.step(states[-1:], 1e-5, 1e5))
    for options in [*({"rtol": x} for x in (0, -1, 1, np.nan)), {"strictness": 0.5}]:
        after, reasons = h2.judged(states[-1:], 1e-5, **options)
        assert (reasons.tolist(), after.tolist()) == ([-1], states[-1:].tolist())
    assert h2.library.chemistry_step(0, None, None, None, 1e-3) == 0


def test_its_rates_and_masses_are_the_mechanisms(h2):
    system, states = load_problem("h2-ignition").model.system, along("h2-ignition", 11)[0]
    rates, failed = h2.rates(states, 3e5)
    assert_close(rates, system.with_parameters({"pressure": 3e5}).rhs(0.0, states), 1e-9)
    assert (failed, h2.rates(states * np.nan, 3e5)[1]) == (0, 11)
    assert h2.numbers("molar_masses", 3).tolist() == pytest.approx([0, 2.016, 1.008])


@pytest.mark.skipif(sys.platform != "linux", reason="needs feenableexcept")
def test_threads_of_cpp_may_call_it_with_traps_on(h2_folder):
    run("g++", *STRICT, "-I.", DATA / "host.cpp", "chemistry.o", "-pthread", cwd=h2_folder)
    assert run(h2_folder / "a.out").splitlines() == ["4 1 1"] * 4


@pytest.mark.parametrize(
    "command",
    [
        ("gcc", "-I.", ROOT / "examples/c/ignite.c"),
        (
            "gfortran",
            "-ffpe-trap=invalid,zero",
            "chemistry.f90",
            ROOT / "examples/fortran/ignite.f90",
        ),
    ],
    ids=["c", "fortran"],
)
def test_the_examples(h2, h2_folder, command):
    run(*command, "chemistry.o", "-lm", *STRICT, "-o", "ignite", cwd=h2_folder)
    printed = pd.read_csv(io.StringIO(run(h2_folder / "ignite")))
    wanted = h2.step(heated(h2, [900, 1100, 1300, 1500, 1700]), 1e-4, rtol=1e-4)
    assert list(printed) == ["T", "H2"]
    assert_close(printed.to_numpy(), wanted[:, :2], 1e-6)


def test_pollu_is_the_python_call_with_its_lu_from_a_table(exported, monkeypatch):
    states, solver = along("pollu", 20)[0], stiffbench.solver("pollu", 1e-4)
    monkeypatch.setattr(step, "MOST_UNROLLED", 0)
    chemistry = compiled(exported("pollu"), flags=PLAIN)
    assert chemistry.parameters == []
    assert_close(chemistry.step(states, 0.5, rtol=1e-4), solver.step(states, 0.5), 1e-8)


def test_each_cell_brings_the_parameters_that_vary_names(exported):
    chemistry = compiled(exported(CHAIN, "--vary", "k2,k1"), flags=PLAIN)
    assert chemistry.parameters == ["k2", "k1"]
    after = chemistry.step([chemistry.initial] * 2, 2.0, [[0.1, 3], [4, 0.7]], 1e-9)
    wanted = [chain_solution(np.array([2.0]), *k)[0] for k in ((3, 0.1), (0.7, 4))]
    assert_close(after, np.array(wanted), 1e-7)


def test_a_kpp_model_follows_the_sun_or_is_given_it(exported):
    path = DATA / "kpp/smog.def"
    (states, times), solver = along(path, 9), stiffbench.solver(path, 1e-8)
    dt = load_problem(path).model.t_end - times
    by_clock = compiled(exported(path), flags=PLAIN)
    assert by_clock.parameters == ["t"]
    after = by_clock.step(states, dt, times[:, None], 1e-8)
    assert_close(after, solver.step(states, dt, t=times), 1e-6)
    beyond = by_clock.judged(states[:2], [dt[0] + 1, 1], [[times[0]], [times[0] - 1]])
    assert beyond[1].tolist() == [-1, -1]

    given = compiled(exported(path, "--vary", "SUN", "--vary", "TEMP"), flags=PLAIN)
    after = given.step(states, 900, [0.3, 280], 1e-8)
    assert_close(after, solver.step(states, 900, SUN=0.3, TEMP=280), 1e-8)


@pytest.mark.parametrize(
    "name", ["square-pulse", "smooth-pulse", "zero-order", "saturated", "below-zero"]
)
def test_pulses_in_time_and_species_that_run_out(exported, name):
    problem = load_problem(path := AWKWARD / f"{name}.toml")
    chemistry, times = compiled(exported(path), flags=PLAIN), problem.grid[[10, 50, -1]]
    after = chemistry.step([chemistry.initial] * 3, times, rtol=1e-5)
    assert_close(after, problem.reference(times), 1e-4)


@pytest.mark.parametrize(
    ("rate", "made"),
    [
        ("1e3 * step(A - 0.5) * step(0.501 - A)", 1),
        ("1e3 * step(t + A - 1) * step(1.002 - t - A)", 1),
        ("1e2 * step(mod(10 * A, 1) - 0.99)", 0.9),
        ("floor(147 / (49 + floor(A)))", 2.85),
    ],
)
def test_no_window_in_the_species_is_stepped_over(exported, problem_file, rate, made):
    reactions = f'{{ equation = "-> A", k = 1 }}, {{ equation = "-> B", rate = "{rate}" }}'
    path = problem_file(f"t_end = 1\nreactions = [{reactions}]\n[species]\nA = 0\nB = 0")
    after = compiled(exported(path), flags=PLAIN).step([[0, 0]], 0.95, rtol=1e-2)
    assert after[0] == pytest.approx([0.95, made], rel=1e-3)


def test_a_parameter_follows_its_table(exported, problem_file):
    table = "[parameters]\nJ = { times = [0, 1, 9], values = [0, 2, 1] }"
    path = problem_file(one_reaction('equation = "-> B", k = "J"', top="t_end = 9", rest=table))
    after = compiled(exported(path), flags=PLAIN).step([[1, 0]] * 2, [9, 4.5], [[0], [0.5]], 1e-6)
    assert after[:, 1] == pytest.approx([13, 7.75])


def test_a_run_of_the_solver_exports_it_and_a_table_says_that_it_cannot(cli, exported, tmp_path):
    solving, table = (
        next((DATA / "format-3/runs").glob(f"*_{name}_*")) for name in ("rodas-step", "isat")
    )
    states = np.random.default_rng(0).random((20, 4))
    after = compiled(exported(solving), flags=PLAIN).step(states, 0.05, rtol=1e-3)
    assert_close(after, stiffbench.load(solving).step(states, 0.05), 1e-10)
    assert "isat cannot be exported as C" in cli("export", table, "--c", tmp_path).refusal()
    assert "keeps its problem" in cli("export", solving, "--c", tmp_path, "--t-end", 1).refusal()


def test_names_stay_text(exported, tmp_path):
    names = ['a"*/ \\', "??/ %s {{x}}", "β-pinène!&'", "long" * 40]
    species = "".join(f"{json.dumps(name + ' b')} = 1.0\n" for name in names)
    path = tmp_path / "odd.toml"
    path.write_text(
        f'name = "*/ #error ??/ \\\\"\nt_end = 1\nreactions = [{{ equation = "A ->", k = 1 }}]\n'
        f"[species]\nA = 1\n{species}",
        encoding="utf-8",
    )
    folder, wanted = exported(path), ["A", *(f"{name} b" for name in names)]
    assert compiled(folder, flags=("-std=c99",)).species == wanted
    (folder / "main.f90").write_text(
        'use chemistry\nprint "(a)", (chemistry_species(i), i = 1, chemistry_species_count)\nend'
    )
    run("gfortran", *STRICT, "-std=f2008", "chemistry.f90", "main.f90", cwd=folder)
    assert run(folder / "a.out", encoding="utf-8").splitlines() == wanted


def test_what_cannot_be_exported_is_refused_by_name(cli, problem_file, tmp_path, monkeypatch):
    def refusal(*arguments):
        return cli("export", *arguments, "--c", tmp_path / "out").refusal()

    event = "[[events]]\nat = [0.5]\nset = { A = 1 }"
    assert "no events" in refusal(
        problem_file(one_reaction('equation = "A -> B", k = 1', rest=event))
    )
    assert "t0 decides when the rates switch" in refusal(AWKWARD / "dose.toml", "--vary", "t0")
    assert "pressure" in refusal("h2-ignition", "--vary", "presure")
    assert "phi" in refusal("h2-ignition", "--vary", "phi")
    assert "--vary belongs to --c" in refusal(CHAIN, "--why")
    assert "--c or --onnx" in cli("export", CHAIN).refusal()
    monkeypatch.setattr(machine_code, "MOST_OPERATIONS", 1)
    assert "too large" in refusal("h2-ignition")
    assert not (tmp_path / "out").exists()


def test_it_replaces_only_its_own_files(cli, tmp_path):
    for _ in range(2):
        assert cli("export", CHAIN, "--c", tmp_path).code == 0
    (tmp_path / "chemistry.h").write_text("/* mine */")
    assert "chemistry.h" in cli("export", CHAIN, "--c", tmp_path).refusal()
    assert (tmp_path / "chemistry.h").read_text() == "/* mine */"
