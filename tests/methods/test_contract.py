"""What every method owes the harness."""

import numpy as np
import pytest
import safetensors.torch
import torch
from samples import ENZYME, quiet_monitor, run_here

from methods.dopri5 import Dopri5
from methods.registry import all_methods
from problems.problem import load_problem
from problems.tasks import make_task

pytestmark = pytest.mark.parametrize("kind", all_methods().values(), ids=all_methods())


def smoke(kind):
    """An explicit solver is given the reduced system, where it can finish."""
    method = kind(qss="auto") if kind is Dopri5 else kind(**kind.profiles.get("smoke", {}))
    if reason := method.declines(make_task(load_problem(ENZYME), kind.track)):
        pytest.skip(reason)
    return method


def test_a_seed_fixes_the_prediction_and_saved_weights_repeat_it(kind):
    problem = load_problem(ENZYME)
    task, method = make_task(problem, kind.track), smoke(kind)

    def fitted():
        torch.manual_seed(7)
        return method.fit(task, quiet_monitor())

    surrogate = fitted()
    predicted = surrogate.predict(problem.grid)
    assert predicted.shape == (200, 4)
    assert np.isfinite(predicted).all()
    np.testing.assert_array_equal(fitted().predict(problem.grid), predicted)
    np.testing.assert_allclose(surrogate.predict(np.zeros(1))[0], task.initial, atol=1e-14)

    loaded = method.build(task)
    loaded.load(safetensors.torch.load(safetensors.torch.save(surrogate.state_dict())))
    np.testing.assert_array_equal(loaded.predict(problem.grid), predicted)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(kind):
    if kind.cpu_only:
        pytest.skip("it runs on the CPU only")
    cpu, cuda = (run_here(ENZYME, smoke(kind), device=device).fields for device in ("cpu", "cuda"))
    assert cuda["status"] == "ok", cuda["reason"]
    assert cuda["scores"]["rmse"] == pytest.approx(cpu["scores"]["rmse"], rel=0.05, abs=1e-6)
