import pytest
from samples import run_here

from methods.marching_pinn import MarchingPinn

PROBLEMS = ["rober", "pollu", "hires", "e5", "orego", "lotka-volterra", "h2-ignition"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("problem", PROBLEMS)
def test_marching_pinn_solves_the_catalog_with_one_set_of_defaults(problem, seed):
    fields = run_here(problem, MarchingPinn(), seed).fields
    assert fields["scores"]["nrmse_major"] <= 1e-6
    assert fields["cpu_seconds"] <= 5
