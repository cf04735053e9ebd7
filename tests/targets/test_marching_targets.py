import pytest
from samples import run_here

from methods.collocation import PolynomialCollocation
from methods.marching_pinn import MarchingPinn

PROBLEMS = ["rober", "pollu", "hires", "e5", "orego", "lotka-volterra", "h2-ignition"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(("kind", "target"), [(MarchingPinn, 1e-6), (PolynomialCollocation, 1e-7)])
def test_one_set_of_defaults_solves_the_catalog(kind, target, problem, seed):
    fields = run_here(problem, kind(), seed).fields
    assert fields["scores"]["nrmse_major"] <= target
    assert fields["cpu_seconds"] <= 5
