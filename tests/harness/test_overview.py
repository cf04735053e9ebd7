"""What spans problems or variants: the table for a paper, and the figures of size and data."""

import json
import shutil
import subprocess
from functools import partial

import pytest
from records import add_runs
from samples import DATA

from harness.report import figures
from harness.report.style import Style
from harness.text import typeset

TIMES, DASH, DAGGER = "\N{MULTIPLICATION SIGN}", "\N{EN DASH}", "\N{DAGGER}"


@pytest.fixture
def add(tmp_path):
    return partial(add_runs, tmp_path)


@pytest.fixture
def paper(cli, tmp_path):
    def cells(*options):
        """By the first cell of their line."""
        result = cli("leaderboard", tmp_path, "--paper", "--format", "markdown", *options)
        assert result.code == 0, result.err
        rows = [line[2:-2].split(" | ") for line in result.out.splitlines() if line[:1] == "|"]
        return {name: rest for name, *rest in rows if name != "---"}

    return cells


@pytest.fixture
def drawn(cli, tmp_path, monkeypatch):
    def figures_by_name():
        """Those that a leaderboard draws, before they become pictures."""
        made = []

        def finish(style, figure, names):
            made.append(figure)
            return str(len(made) - 1).encode()

        monkeypatch.setattr(Style, "finish", finish)
        monkeypatch.setattr(figures, "usable_cores", lambda: 1)
        assert cli("leaderboard", tmp_path).code == 0
        return {path.stem: made[int(path.read_text())] for path in tmp_path.glob("figures/*.png")}

    return figures_by_name


def sized(species):
    return {"problem": f"p{species}", "species_rmse": {f"S{i}": 0 for i in range(species)}}


def test_a_cell_is_the_median_and_tells_of_failures_and_seeds(add, paper):
    add("a", [1e-3, 2e-3, 9e-3])
    add("a", [1e-9, None, None], problem="q")
    add("b", [1e-4, 3e-3, None])
    add("b", [1.5], problem="q")
    add("c", [None] * 3, status="skipped")
    add("solver", [1e-12] * 3, is_baseline=True)
    assert list(paper().items()) == [
        ("Method", ["p", "q"]),
        ("a", [f"**2.0{TIMES}10⁻³**", "diverged (1/3)"]),
        ("b", [f"3.0{TIMES}10⁻³ (2/3)", "**1.5** (1/1)"]),
        ("c", ["skipped", DASH]),
        ("*Ordinary solvers, not ranked*", ["", ""]),
        ("solver", [f"1.0{TIMES}10⁻¹²", DASH]),
    ]


def test_rows_of_other_origins_stay_apart_and_a_tuned_one_spans_problems(add, paper):
    for problem, width in (("p", 8), ("q", 16)):
        add("m", [1], problem=problem, settings={"width": 8})
        add("m", [2], problem=problem, settings={"width": width}, chosen=["width"], tuning_trials=9)
    add("m", [3], settings={"width": 8}, max_seconds=10)
    add("m", [4], is_outside=True)
    add("m", [5], changes={"k": 2}, problem_hash="other")
    assert paper() == {
        "Method": ["p", "p k=2", "q"],
        "m": ["**1.0**", "**5.0**", "**1.0**"],
        "m (tuned)": ["2.0", DASH, "2.0"],
        "m max-seconds=10": ["3.0", DASH, DASH],
        "m (outside)": ["4.0", DASH, DASH],
    }


def test_the_best_speed_is_the_highest_of_a_usable_surrogate(add, paper, cli, tmp_path):
    for name, error, speedup in (("slow", 1e-6, 2), ("fast", 1e-2, 30), ("useless", 0.9, 900)):
        add(name, [error], {"speedup": speedup})
    add("solver", [1e-9], {"speedup": 50}, is_baseline=True)
    add("untimed", [1e-9])
    cells = paper("--column", "speedup")
    expected = {"slow": "2", "fast": "**30**", "useless": f"900 {DAGGER}", "untimed": "n/a"}
    assert {name: cells[name][0] for name in expected} == expected
    call = ("leaderboard", tmp_path, "--paper")
    assert "[30]" in cli(*call, "--column", "speedup").out
    assert "name a score" in cli(*call, "--column", "notes").refusal()
    assert "none of these runs has latency" in cli(*call, "--column", "latency").refusal()
    assert "csv" in cli(*call, "--format", "csv").refusal()


def test_a_problem_that_ranks_by_another_score_is_marked(add, cli, tmp_path):
    add("m", [1], {"nrmse_unseen": 2}, track="learn")
    add("m", [3], track="learn", problem="q", in_sample=True, uses_hints=True)
    text = cli("leaderboard", tmp_path, "--paper").out
    assert all(part in text for part in ("[2.0e+00]", "q*", "*For q: error (", "in-sample"))
    assert "from a classical solve: m." in text


@pytest.mark.parametrize(
    ("number", "text"),
    [("0.0e+00", "0"), ("1e+02", "10²"), ("-3.142", "\N{MINUS SIGN}3.142"), ("250", "250")],
)
def test_numbers_are_typeset(number, text):
    assert typeset(number) == text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_fits_the_page_whatever_the_names(add, cli, tmp_path):
    for problem in ["a_b & 5% #1", *(f"lotka-volterra-{i}" for i in range(7))]:
        add("preconditioned-pinn", [1.2e-10], problem=problem)
    for index in range(20):
        settings = {"learning_rate": index / 7, "qss": "O3P,HO2,OH,MEO2,C2O3,PAN"}
        add(r"[x] \input{y} $z^", [1, None], settings=settings, chosen=list(settings))
    tables = cli("leaderboard", tmp_path, "--paper", "--format", "latex").out
    assert tables.count(r"$\mathbf{1.2{\times}10^{-10}}$") == 8
    assert tables.count("(1/2)") == 20
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    call = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, input="", text=True)
    assert done.returncode == 0, done.stdout
    assert not [word for word in ("Overfull", "too large") if word in done.stdout], done.stdout


def test_a_useless_surrogate_is_no_win_in_the_figure_of_sizes(add, drawn):
    for species, speedup in ((3, 0.5), (40, 8)):
        add("good", [1e-4], {"speedup": speedup}, **sized(species))
        add("useless", [0.5], {"speedup": 99}, **sized(species))
        add("solver", [1e-9], {"speedup": 2}, is_baseline=True, **sized(species))
    (axes,) = drawn()["speedup"].axes
    dots = [line for line in axes.lines if line.get_linestyle() == "None"]
    found = {(round(dot.get_xdata()[0]), dot.get_ydata()[0], dot.get_marker()) for dot in dots}
    assert found == {(0, 0.5, "o"), (1, 8, "o"), (0, 99, "x"), (1, 99, "x")}
    assert [text.xy for text in axes.texts] == [
        tuple(dot.get_xydata()[0]) for dot in dots if dot.get_ydata()[0] == 8
    ]
    assert [text.get_text() for text in axes.get_legend().texts][1:] == ["good"]


def test_variants_of_the_data_give_a_curve_and_none_of_stiffness(add, drawn):
    for train, error in ((800, 1e-4), (50, 1e-2), (200, 1e-3)):
        own = {"changes": {"emulate.train": train}, "problem_hash": str(train), "track": "emulate"}
        add("net", [error], stiffness=1e6 + train * 1e-9, **own)
        add("solver", [1e-9], is_baseline=True, **own)
    found = drawn()
    assert list(found) == ["p_emulate_data"]
    (line,) = found["p_emulate_data"].axes[0].lines
    assert line.get_xydata().tolist() == [[50, 1e-2], [200, 1e-3], [800, 1e-4]]


def test_speed_ups_of_format_1_are_never_taken_for_new_ones(add, paper, drawn, cli, tmp_path):
    """Its run is made as like the newer one as can be."""
    (old,) = DATA.glob("format-1-other-tracks/runs/*deeponet*/record.json")
    record = json.loads(old.read_text()) | {"profile": "standard"}
    record["scores"] |= {"nrmse_major": 1e-3, "speedup": 777}
    for problem in ("p3", "p9", "old"):
        (folder := tmp_path / "runs" / problem).mkdir(parents=True)
        (folder / "record.json").write_text(json.dumps(record | {"problem": problem, "seed": 1}))
    alike = ("track", "profile", "settings", "chosen", "hardware", "problem_hash", "code_hash")
    same = {key: record[key] for key in (*alike, "source")}
    for species in (3, 9):
        add("deeponet", [1e-3], {"speedup": 0.5}, **same, **sized(species))

    rows = cli("leaderboard", tmp_path, "--no-figures", "--format", "csv").csv()
    assert rows[["runs", "speedup", "speedup_cvode"]].fillna(0).values.tolist() == [
        [1, 0, 777],
        *[[1, 0.5, 0], [1, 0, 777]] * 2,
    ]
    assert list(paper("--column", "speedup").values())[1] == ["n/a", *["**0.5**", "n/a"] * 2]
    text = (tmp_path / "leaderboard.md").read_text()
    assert (text.count("Use a solver"), text.count("Nothing was timed")) == (2, 3)
    found = drawn()
    assert {y for line in found["speedup"].axes[0].lines for y in line.get_ydata()} == {0.5, 1}
    assert len(found["old_emulate_speed"].axes[0].lines) == 2  # the row, and CVODE
