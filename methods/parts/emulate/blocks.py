"""The product of weights and modes on the scored grid, a stretch of time at a time.

Within a stretch, a few sums of the modes do for all of them, which saves most of the work.
"""

import numpy as np
import torch
from torch import Tensor, nn

#: More stretches have fewer modes each, but products that narrow are slow.
STRETCHES = 8
#: Initial values that are this near to depending on each other count as one.
ALIKE = 0.05
#: Single precision shows nothing of a mode that is weaker than this.
NOISE = 1e-9


class Blocks(nn.Module):
    """features @ modes, as (features @ mix) @ a few modes, for each block of columns."""

    #: The blocks' mixes side by side, their modes in one row, and the shape of each one's modes.
    mixes: Tensor
    modes: Tensor
    shapes: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, dtype in (
            ("mixes", torch.float32),
            ("modes", torch.float32),
            ("shapes", torch.int64),
        ):
            self.register_buffer(name, torch.empty(0, dtype=dtype))

    def fit(
        self, features: Tensor, modes: Tensor, exact: int, weights: Tensor, allowance: float
    ) -> Tensor:
        """Takes `modes` with shape (features, times, species), and returns what it makes of them.

        The last `exact` features carry what is conserved, and are kept. Of the others it drops
        what adds up to `allowance`, in squares of weighted errors for a row of `features`.
        """
        free, kept = features[:, :-exact], features[:, -exact:]
        sizes = kept.norm(dim=0) + 1e-300
        slopes = torch.linalg.pinv(kept / sizes, rtol=ALIKE) @ free / sizes[:, None]
        rest = torch.linalg.qr(free - kept @ slopes, mode="r")[1] / len(features) ** 0.5

        blocks = modes.tensor_split(min(STRETCHES, modes.shape[1]), dim=1)
        weighted = [(block[:-exact] * weights).flatten(1) for block in blocks]
        parts = [torch.linalg.svd(rest @ block, full_matrices=False) for block in weighted]
        strengths = torch.cat([part.S for part in parts]).sort().values
        weakest = (
            strengths[strengths.square().cumsum(dim=0) <= allowance].numpy().max(initial=NOISE)
        )

        factors = []
        for block, scaled, part in zip(blocks, weighted, parts, strict=True):
            changes, starts = block[:-exact].flatten(1), block[-exact:].flatten(1)
            # The small terms come first, which lessens the rounding in single precision.
            order = (weakest < part.S).nonzero().flatten().flip(0)
            from_features = scaled @ part.Vh[order].T / part.S[order]
            mix = torch.block_diag(from_features, torch.eye(exact))
            mix[-exact:, : len(order)] = -slopes @ from_features
            basis = torch.cat([part.U[:, order].T @ rest @ changes, starts + slopes @ changes])
            factors.append((mix, basis))
        self.mixes = torch.cat([mix for mix, _ in factors], dim=1).float()
        self.modes = torch.cat([basis.flatten() for _, basis in factors]).float()
        self.shapes = torch.tensor([basis.shape for _, basis in factors])
        return torch.cat([mix @ basis for mix, basis in factors], dim=1).view_as(modes)

    def multiply(self, features: np.ndarray, out: np.ndarray) -> None:
        """In NumPy, whose products with few terms are faster than torch's."""
        mixed, modes = features @ self.mixes.numpy(), self.modes.numpy()
        for rank, width in self.shapes.tolist():
            np.matmul(mixed[:, :rank], modes[: rank * width].reshape(rank, -1), out=out[:, :width])
            mixed, modes, out = mixed[:, rank:], modes[rank * width :], out[:, width:]
