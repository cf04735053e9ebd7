import numpy as np
import pytest
import torch

from methods.parts.learn.free_run_loss import AnchoredShooting
from methods.parts.learn.hybrid_model import HybridModel
from methods.parts.learn.shooting import MultipleShooting
from problems.data.observations import learn_task

DOSED = """
t_end = 500.0
points = 11
reactions = [
  { equation = "-> D", rate = "0.01 * (step(t - 100) - step(t - 200))" },
  { equation = "-> D", rate = "100 * (step(t - 310.41) - step(t - 310.42))" },
  { equation = "D -> E", k = "k" },
]
[species]
D = 0.0
E = 0.0
[parameters]
k = 0.01
[learn]
unknown = { k = 0.01 }
"""


@pytest.fixture(params=[False, True], ids=["torchdiffeq", "rosenbrock"])
def true_model(request, problem_from):
    model = HybridModel(learn_task(problem_from(DOSED)))
    model.is_stiff = torch.tensor(request.param)
    return model


def test_a_free_run_takes_every_dose(true_model):
    states = true_model.predict(np.array([300.0, 500.0]))
    np.testing.assert_allclose(states.sum(axis=1), [1, 2], rtol=1e-9)


def test_a_free_run_takes_a_dose_at_its_learned_time(problem_from):
    text = DOSED.replace("310.41", "t0").replace("310.42", "t0 - 0.01")
    text = text.replace("\nk = 0.01", "\nk = 0.01\nt0 = 310.41").replace("{ k = 0.01", "{ t0 = 250")
    model = HybridModel(learn_task(problem_from(text)))
    model.offset.data += 0.1
    assert model.predict(np.array([500.0])).sum() == pytest.approx(2, rel=1e-9)


@pytest.mark.parametrize("kind", [MultipleShooting, AnchoredShooting])
def test_the_true_constant_has_no_loss_across_a_dose(true_model, kind):
    shooting = kind(true_model)
    shooting.calibrate(progress=1)
    assert shooting.whole_loss() < 1e-6
