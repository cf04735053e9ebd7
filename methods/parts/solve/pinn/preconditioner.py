"""Makes a stiff residual well conditioned.

In scaled units the residual is r = h (dy/dt - f(y)), and a change d of y changes it by A d, with
A = -h J. Stiffness makes some directions of A huge. With L L^T = I + A A^T, the residual L^-1 r
responds to every direction about equally, and is zero exactly where r is.

That holds to first order only. The second-order term of f is stiff too, and L^-1 does not shrink
it. Late in ROBER, B is 7e-8 and its scale is 1e-4. An error d of a thousandth of that scale adds
k2 d^2 t = 0.03 to the slow equations, and a Jacobian from some steps ago leaks as much. The slow
species would train against the noise of the fast one. Therefore the stiff part of the error is
projected out of y, and f is evaluated at that settled point and continued from there along the
same A that made L.
"""

import numpy as np
import torch
from torch import Tensor

from methods.parts.solve.pinn.residuals import Pullback, applied, finite
from methods.parts.solve.pinn.roots import Roots
from methods.parts.solve.pinn.trajectory import Trajectory
from problems.kinetics.system import System

#: The Jacobian is taken at this many of the collocation points; the others use the nearest.
ANCHORS = 500
#: Each anchor holds three square matrices, so a large system has fewer, down to this many.
FEWEST_ANCHORS, MOST_ENTRIES = 25, 8_000_000
#: Anchors are worked on in groups of about this many entries of a matrix.
ENTRIES_AT_ONCE = 250_000
#: Steps between refreshes: few at first, while the trajectory moves fast.
REFRESH_AT_FIRST, REFRESH_LATER, FIRST_STEPS = 20, 100, 1000
#: Sooner once a species has moved by this share of its scale at this share of the points: an
#: outdated slope can drive the trajectory ever further off.
STALE_DRIFT, STALE_SHARE, REFRESH_WHEN_STALE = 0.1, 0.05, 4
SETTLING_ITERATIONS = 3
SMALLEST_SCALE = 1e-3


class Preconditioner:
    def __init__(
        self,
        trajectory: Trajectory,
        times: Tensor,
        system: System,
        roots: Roots | None,
        settle: bool,
    ) -> None:
        self.trajectory = trajectory
        self.task = trajectory.task
        self.settle = settle
        self.times = self.task.t_start + times[:, 0].cpu().numpy()
        self.lengths = (trajectory.tau + times).cpu().numpy()
        self.scale = trajectory.scale.cpu().numpy()
        self.roots = roots
        self.kinetics = roots.reduction if roots else system
        #: The trajectory at the collocation points, as of the last refresh.
        self.seen: np.ndarray | None = None
        self.is_stale = False

        size = len(self.scale)
        count = min(ANCHORS, len(times), max(MOST_ENTRIES // size**2, FEWEST_ANCHORS))
        self.group = max(ENTRIES_AT_ONCE // size**2, 1)
        self.rates, self.jacobian = np.empty((count, size)), np.empty((count, size, size))
        #: From an unscaled residual to the preconditioned one.
        self.inverse_factor = np.empty_like(self.jacobian)
        #: From an unscaled residual to the part of y that causes its stiff part.
        self.settling = np.empty_like(self.jacobian)
        self.nearest = np.arange(len(times)) * count // len(times)
        self.anchors = ((np.arange(count) + 0.5) * len(times) / count).astype(int)
        self.anchor_times = times[self.anchors]
        # An anchor's Jacobian says nothing about the far side of a switch.
        piece = np.searchsorted(self.task.switches_until(self.times[-1]), self.times)
        apart = np.sign(piece - piece[self.anchors[self.nearest]])
        self.nearest = (self.nearest + apart).clip(0, count - 1)

    def refresh_if_due(self, step: int) -> None:
        usual = REFRESH_AT_FIRST if step < FIRST_STEPS else REFRESH_LATER
        if self.seen is None or step % (REFRESH_WHEN_STALE if self.is_stale else usual) == 0:
            with torch.no_grad(), np.errstate(all="ignore"):
                self._refresh()

    def __call__(
        self, rows: np.ndarray, y: np.ndarray, rate: np.ndarray
    ) -> tuple[np.ndarray, Pullback]:
        near, h = self.nearest[rows], self.lengths[rows]
        jacobian, inverse_factor = self.jacobian[near], self.inverse_factor[near]
        assert self.seen is not None
        has_moved = (np.abs(y - self.seen[rows]) > STALE_DRIFT * self.scale).any(axis=1)
        self.is_stale = bool(has_moved.sum() > STALE_SHARE * len(rows))
        base = y
        if self.settle:
            tangent = self.rates[near] + applied(jacobian, y - self.state[near])
            base = y - applied(self.settling[near], h * (rate - tangent))
        base = self._folded(base)
        rates = self.kinetics.rhs(self.times[rows], self._completed(rows, base))
        h = h * np.isfinite(rates).all(axis=1, keepdims=True)  # not where there is no QSS root
        kinetics = finite(rates) + applied(jacobian, y - finite(base))

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_rate = h * applied(inverse_factor.mT, gradient)
            return -applied(jacobian.mT, by_rate), by_rate

        return applied(inverse_factor, h * (rate - kinetics)), pullback

    def _refresh(self) -> None:
        y, rate = (part.cpu().numpy() for part in self.trajectory.with_rate(self.anchor_times))
        t, h = self.times[self.anchors], self.lengths[self.anchors]
        self.seen = np.column_stack([np.interp(self.times, t, column) for column in y.T])
        scale = self._scales(y)
        self.state = self._folded(y)
        for iteration in range(SETTLING_ITERATIONS if self.settle else 1):
            if iteration:
                tangent = self.rates + applied(self.jacobian, y - self.state)
                self.state = self._folded(y - applied(self.settling, h * (rate - tangent)))
            self._linearise(t, h, scale)

    def _linearise(self, t: np.ndarray, h: np.ndarray, scale: np.ndarray) -> None:
        states = self._completed(self.anchors, self.state)
        self.rates = finite(self.kinetics.rhs(t, states))
        for first in range(0, len(t), self.group):
            rows = slice(first, first + self.group)
            self.jacobian[rows] = finite(self.kinetics.jacobian(t[rows], states[rows]))
            self._factor(rows, h[rows], scale[rows])

    def _factor(self, rows: slice, h: np.ndarray, scale: np.ndarray) -> None:
        inverse_scale = np.where(scale > 0, 1 / scale, 0)  # a constant species has no residual
        a = -(h * inverse_scale)[:, :, None] * self.jacobian[rows] * scale[:, None, :]
        size = a.shape[-1]
        # [A^T; I] = Q L^T gives L^-1 and L^-1 A, without the rounding of forming A A^T.
        q = np.linalg.qr(np.concatenate([a.mT, np.broadcast_to(np.eye(size), a.shape)], axis=1))[0]
        self.inverse_factor[rows] = np.nan_to_num(q[:, size:].mT * inverse_scale[:, None, :])
        self.settling[rows] = scale[:, :, None] * (q[:, :size] @ self.inverse_factor[rows])

    def _folded(self, y: np.ndarray) -> np.ndarray:
        return self.task.folded(y, self.trajectory.slow)

    def _completed(self, rows: np.ndarray, slow: np.ndarray) -> np.ndarray:
        return self.roots.complete(rows, slow) if self.roots else slow

    def _scales(self, y: np.ndarray) -> np.ndarray:
        """A species that starts above zero is measured by its own size while it is small.

        Otherwise growth from a small seed could collapse to zero at almost no loss.
        """
        initial, scale = self.trajectory.initial.cpu().numpy(), self.scale
        size = np.clip(np.abs(y) + initial, SMALLEST_SCALE * scale, scale)
        return np.where(initial > 0, size, scale)
