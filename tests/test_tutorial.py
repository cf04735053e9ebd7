"""Follows docs/tutorial.md in an empty folder, and holds the output that it quotes."""

import math
import re
import shlex

import pandas as pd
from samples import ROOT

PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
GAP = "..."


def blocks():
    """Each with its language, and the last name of a file in the text before it."""
    for before, language, text in re.findall(r"(.*?)```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        yield language, text, re.findall(r"`(\w+\.\w+)`", before)[-1:]


def is_same_word(quoted, printed, factor):
    if all(re.fullmatch(r"\d+\.\d+(e[-+]\d+)?", word) for word in (quoted, printed)):
        return math.isclose(float(quoted), float(printed), rel_tol=1 - 1 / factor)
    return quoted == printed


def matches(quoted, printed, factor):
    if not quoted:
        return not printed
    if quoted[0] == GAP:
        return any(matches(quoted[1:], printed[i:], factor) for i in range(len(printed) + 1))
    is_same = bool(printed) and is_same_word(quoted[0], printed[0], factor)
    return is_same and matches(quoted[1:], printed[1:], factor)


def assert_quotes(quoted, output):
    printed = iter(output.splitlines())
    for line in quoted:
        # Rounding steers a network's training, and a solver's steps.
        factor = 4 if re.search("pinn|rodas", line) else 1.1
        if line != GAP:
            found = any(matches(line.split(), other.split(), factor) for other in printed)
            assert found, f"{line}\nis not in its place in\n{output}"


def test_the_tutorial_works_as_it_is_written(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, text, names in blocks():
        if language != "console":
            with (tmp_path / names[0]).open("a") as file:
                file.write(text)
            continue
        for call in text.split("$ stiffbench ")[1:]:
            command, *quoted = call.splitlines()
            result = cli(*shlex.split(command))
            assert result.code == 0, result.err
            assert_quotes(quoted, result.out)

    for path in re.findall(r"`(results/\S+)`", PAGE):
        assert (tmp_path / path).is_file()
    runs = pd.read_csv("results/local/runs.csv").set_index("method")
    assert (runs.speedup[["pinn", "stiff-pinn"]] < 1).all()
