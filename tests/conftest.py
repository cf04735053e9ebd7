import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import hypothesis
import pandas as pd
import pytest
import threadpoolctl
import torch

from harness.cli import main
from problems.problem import load_problem

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)
threadpoolctl.threadpool_limits(1)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_reference_cache(tmp_path_factory):
    """A new one for each run of the suite, which its workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with mock.patch.dict(os.environ, STIFFBENCH_CACHE=str(folder)):
        yield


@pytest.fixture(autouse=True)
def _seeded():
    """Or a training would depend on the tests that ran before it."""
    torch.manual_seed(0)


@dataclass
class Result:
    code: int
    out: str
    err: str

    def csv(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    def refusal(self):
        """The message of a call that was refused as it should be."""
        assert (self.code, self.out) == (2, ""), self.err
        assert "Traceback" not in self.err
        return self.err


@pytest.fixture(scope="session")
def cli():
    """The command line, in this process, which saves importing torch for every call."""

    def call(*arguments):
        out, err = io.StringIO(), io.StringIO()
        argv = mock.patch.object(sys, "argv", ["stiffbench", *map(str, arguments)])
        with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code or 0, out.getvalue(), err.getvalue())

    return call


@pytest.fixture
def problem_file(tmp_path):
    def write(text):
        path = tmp_path / "mine.toml"
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture
def problem_from(problem_file):
    return lambda text: load_problem(problem_file(text))
