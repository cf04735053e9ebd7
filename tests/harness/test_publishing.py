import re
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
from commands import PATIENCE
from samples import CHAIN

pytestmark = pytest.mark.xdist_group("publishing")

NAME = "=a_b|<i>c</i> 5% [x] \\y $z$"
METHODS = ("--method", "constant", "--method", "scipy-radau", "--method", "initial-guess")


@pytest.fixture(scope="module")
def results(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    (out / "it's odd.toml").write_text(CHAIN.read_text().replace('"chain"', f"'{NAME}'"))
    problems = ("--problem", CHAIN, "--problem", out / "it's odd.toml")
    call = ("run", *problems, *METHODS, "--set", "rtol=1e-3,1e-9", "--param", "k1=2", "--seeds", 2)
    assert cli(*call, "--out", out).code == 0
    return out


def test_filters_print_a_part_and_leave_the_folder_alone(cli, results):
    before = (results / "leaderboard.md").read_text()
    call = ("leaderboard", results, "--problem", "Chain", "--method", "scipy-radau")
    table = cli(*call, "--column", "rmse", "--format", "csv").csv()
    assert list(table) == ["problem", "track", "parameters", "rank", "method", "settings", "rmse"]
    assert list(table.settings) == ["rtol=1e-9", "rtol=0.001"]
    assert (results / "leaderboard.md").read_text() == before
    assert "Did you mean 'rmse'" in cli(*call, "--column", "rsme").refusal()
    assert "Did you mean 'chain'" in cli("leaderboard", results, "--problem", "chian").refusal()


def test_figures_come_as_pdf(cli, results, tmp_path):
    cli("leaderboard", results, "--track", "learn", "--pdf", "--no-figures", "--out", tmp_path)
    figures = list(tmp_path.glob("figures/*species.pdf"))
    assert [path.read_bytes()[:4] for path in figures] == [b"%PDF"] * 2


def test_a_damaged_file_is_named_and_the_other_figures_are_drawn(cli, results, tmp_path):
    shutil.copytree(results / "runs", tmp_path / "runs")
    for path in tmp_path.glob("runs/chain_constant*/predictions.npz"):
        path.write_bytes(path.read_bytes()[:100])
    result = cli(
        "leaderboard", tmp_path, "--problem", "chain", "--track", "solve", "--out", tmp_path
    )
    assert (result.code, "chain_constant" in result.err) == (0, True)
    assert list(tmp_path.glob("figures/*work-precision.png"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(cli, results, tmp_path):
    tables = cli("leaderboard", results, "--format", "latex").out
    assert r"=a\_b\textbar{}\textless{}i\textgreater{}" in tables
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_works_offline_in_a_browser(cli, results, tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    assert cli("report", results, "--out", tmp_path).code == 0
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), timeout=0)
        page, requests, errors = browser.new_page(offline=True), [], []
        page.set_default_timeout(1000 * PATIENCE)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto((tmp_path / "report.html").as_uri())

        assert f"{NAME} k1=2" in page.locator("#overview th").all_inner_texts()
        assert page.locator("h2").all_inner_texts()[:2] == ["Verdicts", "Contents"]
        assert page.locator("#overview table").count() == 2
        assert "scipy-radau" in page.locator("#overview .baselines").inner_text()
        assert page.locator("#overview .baselines .wins").count() == 0
        targets = page.evaluate("[...document.links].map((link) => link.hash)")
        assert all(page.locator(target).count() == 1 for target in set(targets))
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("i").count() == 0
        widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
        assert len(widths) >= 4 and all(widths)

        assert not re.search(r"\de-\d\d", page.locator("#verdicts").text_content())
        assert not (figure := page.locator(".figures img").first).is_visible()
        page.locator(".figures summary").first.click()
        assert figure.is_visible()

        table = page.locator(".results table").first
        for expected in (["rtol=1e-9", "rtol=0.001", ""], ["", "rtol=0.001", "rtol=1e-9"]):
            table.locator("button", has_text=re.compile("^rmse$")).click()
            assert table.locator("td.settings").all_inner_texts() == expected
        table.locator("summary").last.click()
        command = table.locator("dd.command").last.inner_text()
    assert not errors
    assert len([url for url in requests if not url.startswith("data:")]) == 1

    assert cli(*shlex.split(command)[1:], "--no-figures", "--out", tmp_path).code == 0
    again, first = (pd.read_csv(folder / "runs.csv") for folder in (tmp_path, results))
    assert list(again.seed) == [0, 1]
    assert set(again.rmse) == set(first.query("settings == 'rtol=1e-9'").rmse)
