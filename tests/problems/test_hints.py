import numpy as np
import pytest

from problems.data.hints import nearest_power_of_ten, solve_task
from problems.qssa.choice import short_lived

#: X is a true trace, and so is Y, which only X makes. Nothing makes Z. P and Q are in equilibrium.
TEXT = """
t_end = 10
reactions = [
  { equation = "A + K -> B + K", k = 1 },
  { equation = "A -> X", k = 3e-15 },
  { equation = "X -> X + Y", k = 1e-6 },
  { equation = "Z -> B", k = 1e4 },
  { equation = "P -> Q", k = 1e3 },
  { equation = "Q -> P", k = 3e3 },
]
[species]
A = 3.1622776601683795
B = 0
K = 10
X = 0
Y = 0
Z = 0
P = 0.3
Q = 0.1
"""


def test_hints_are_the_powers_of_ten_as_written_to_the_last_bit():
    written = np.array([0.0, *(float(f"1e{n}") for n in range(-300, 300))])
    for factor in (0.4, 1, 3):
        assert nearest_power_of_ten(factor * written).tobytes() == written.tobytes()


@pytest.mark.parametrize("noise", [0, 1e-15, -1e-15])
def test_no_hint_or_candidate_flips_with_noise_in_the_reference(problem_from, monkeypatch, noise):
    problem = problem_from(TEXT)
    exact = problem.solution_at
    monkeypatch.setattr(problem, "solution_at", lambda t: exact(t) * (1 + noise) + 1e-10 * noise)
    task = solve_task(problem)
    assert task.peak.tolist() == [10, 10, 10, 1e-15, 1e-20, 0, 0.1, 0.1]
    assert task.change.tolist() == [10, 10, 0, 1e-15, 1e-20, 0, 0, 0]
    assert short_lived(problem.answer()) == ["A"]
