"""Progress in a log, by a clock of our own."""

import re
from types import SimpleNamespace

import pytest

from harness.runs import progress
from harness.runs.run import Outcome
from methods.constant import Constant
from methods.pinn import Pinn


@pytest.fixture
def log(monkeypatch, capsys):
    """Takes (time, event) pairs, and gives each printed line with its time."""
    now = [0.0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def play(methods, script):
        problem, lines = SimpleNamespace(name="p"), []
        setup = {"problem": problem, "changes": {}, "chosen": (), "tuned": None}
        entries = [SimpleNamespace(method=m, seed=i, **setup) for i, m in enumerate(methods)]

        def events():
            for now[0], event in script:
                yield event
                lines.extend((now[0], line) for line in capsys.readouterr().err.splitlines())

        watch = progress.ProgressDisplay(entries, jobs=2)
        for index, _ in watch.outcomes(events()):
            watch.say(index, "done")
        return lines

    return play


def test_a_run_that_outlasts_its_estimate_is_named_and_promised_no_more(log):
    start = [(0, (0, 0.0)), (0, (1, 0.0)), (10, (1, 0.5)), (12, (0, Outcome({})))]
    lines = log([Pinn(), Pinn()], [*start, *((t, None) for t in range(13, 200))])
    assert lines[0] == (12, "[1/2, about 8 s left] p pinn seed 0: done")
    assert lines[1] == (22, "[1/2] still running: p pinn seed 1 (50% after 22 s)")
    assert [time for time, _ in lines] == [12, 22, 82, 142]
    assert not any("left" in line for _, line in lines[1:])


def test_a_slow_run_is_judged_by_its_own_pace(log):
    script = [(0, (0, 0.0)), (0, (1, 0.0)), (1, (0, Outcome({}))), (70, (1, 0.1)), (70, None)]
    assert re.match(r"\[1/2, about 1[01] min left] still", log([Constant(), Pinn()], script)[-1][1])
