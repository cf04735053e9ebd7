import torch
from pydantic import PositiveInt
from torch import Tensor

from methods.parts.trainer import Trainer
from methods.pinn import Pinn

NEW_VALUE_SHARE = 0.1


class BalancingTrainer(Trainer):
    settings: "AdaptivePinn"
    balance: Tensor | float = 1.0

    def loss(self, terms: Tensor, step: int) -> Tensor:
        if step % self.settings.rebalance_every == 0:
            sizes = torch.stack([self.gradient_size(term) for term in terms]).to(terms)
            # A term with no usable gradient keeps its weight.
            usable = (sizes > 0) & sizes.isfinite()
            level = sizes[usable].log().mean().exp()
            target = torch.where(usable, level / sizes, self.balance)
            self.balance = (1 - NEW_VALUE_SHARE) * self.balance + NEW_VALUE_SHARE * target
        return (self.balance * terms).sum()

    def gradient_size(self, term: Tensor) -> Tensor:
        gradients = torch.autograd.grad(
            term, self.descent.weights, retain_graph=True, materialize_grads=True
        )
        return torch.nn.utils.get_total_norm([gradient.double() for gradient in gradients])


class AdaptivePinn(Pinn):
    """The PINN with weights that balance the species' gradients (Wang, Teng, Perdikaris 2021)."""

    name = "adaptive-pinn"
    trainer = BalancingTrainer

    rebalance_every: PositiveInt = 100
