from unittest import mock

import pytest
from samples import CHAIN, run_here

from harness.race.stopwatch import Stopwatch
from harness.tracks.solve import track
from methods.classical import ScipyLsoda
from methods.collocation import PolynomialCollocation

PROBLEMS = ["rober", "pollu", "hires", "e5", "orego", "lotka-volterra", "h2-ignition"]


@pytest.mark.parametrize("problem", PROBLEMS)
def test_one_set_of_defaults_solves_the_catalog(problem):
    assert run_here(problem, PolynomialCollocation()).fields["scores"]["nrmse_major"] < 1e-7


@pytest.mark.parametrize("switches", [{"windows": False, "steps": 20}, {"precondition": False}])
def test_it_takes_the_switches_of_the_network(switches):
    assert run_here(CHAIN, PolynomialCollocation(**switches)).fields["scores"]["nrmse_major"] < 1e-3


def test_too_few_points_are_refused(cli, tmp_path):
    result = cli("run", "--method", "collocation", "--set", "points=8", "--out", tmp_path)
    assert result.code != 0
    assert "at least the degree, which is 13" in result.err


@pytest.mark.parametrize(("kind", "counted"), [(PolynomialCollocation, 1000), (ScipyLsoda, 0)])
def test_a_baseline_that_solves_in_its_fit_is_raced_with_that_time(kind, counted):
    with (
        mock.patch("harness.runs.monitor.elapsed", return_value=(1000.0, 1000.0)),
        mock.patch.object(Stopwatch, "lap_of", return_value=lambda: 0.0),
        mock.patch.object(track, "AMPLE", float("inf")),
        mock.patch.object(track, "race") as race,
    ):
        run_here(CHAIN, kind())
    assert race.call_args.args[1]() == counted
