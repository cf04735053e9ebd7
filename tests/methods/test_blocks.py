import numpy as np
import pytest
import torch

from methods.parts.emulate.blocks import Blocks


@pytest.mark.parametrize("allowance", [0, 1e-6, 1e-2])
def test_blocks_save_work_within_their_allowance_and_conserve(allowance):
    """A front that moves with a condition: A turns into B, and their sum is the last feature."""
    front, total = torch.rand(2, 300, 1, generator=torch.manual_seed(0), dtype=torch.float64)
    burnt = total * torch.sigmoid(50 * (torch.linspace(0, 1, 80) - 0.1 - 0.2 * front))
    directions = torch.linalg.svd(burnt).Vh[:20]
    features = torch.cat([burnt @ directions.T, total], dim=1)
    start = torch.tensor([1.0, 0]).expand(1, 80, 2)
    modes = torch.cat([directions[:, :, None] * torch.tensor([-1, 1]), start])

    blocks, weights = Blocks(), torch.tensor([1, 0.5])
    changed = blocks.fit(features, modes, 1, weights, allowance)
    blocks.multiply(features.float().numpy(), states := np.empty((300, 160), np.float32))
    np.testing.assert_allclose(states, features @ changed.flatten(1), atol=1e-6)
    np.testing.assert_allclose(states[:, ::2] + states[:, 1::2], total.expand(-1, 80), atol=1e-6)
    lost = (torch.tensordot(features, changed - modes, 1) * weights).square().sum() / 300
    assert allowance / 10 <= lost <= allowance + 1e-15
    assert allowance == 0 or blocks.modes.numel() < modes.numel() / 4
