import casadi
import numpy as np
import pytest

from problems.compiler.kernel import Columns, Kernel


@pytest.fixture(scope="module")
def kernel():
    def formula(x, nothing, y):
        return casadi.exp(x) * y, casadi.sum1(x)

    return Kernel(formula, [Columns(3), Columns(0), Columns(1, "f")], [Columns(3, "f"), Columns(1)])


@pytest.mark.parametrize("count", [0, 1, 8, 13])
def test_a_kernel_applies_its_formula_to_each_row(kernel, count):
    x, y = np.random.default_rng(0).normal(size=(3, count)).T, np.arange(count)
    products, sums = kernel(x, np.empty((count, 0)), y)
    np.testing.assert_allclose(products, np.exp(x) * y[:, None], rtol=1e-7)
    np.testing.assert_allclose(sums[:, 0], x.sum(axis=1), rtol=1e-14)
    assert products.dtype == np.float32
