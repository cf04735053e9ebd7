from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from methods.contract import SearchSpace
from methods.parts.trainer import Trainer
from methods.pinn import Pinn

NEW_VALUE_SHARE = 0.1


class BalancingTrainer(Trainer):
    settings: "AdaptivePinn"
    balance: Tensor | float = 1.0

    def loss(self, terms: Tensor, step: int) -> Tensor:
        if step % self.settings.rebalance_every == 0:
            rule = self.max_over_mean if self.settings.rule == "max-over-mean" else self.equal_norms
            target = rule(terms)
            # A term with no usable gradient keeps its weight.
            target = torch.where((target > 0) & target.isfinite(), target, self.balance)
            self.balance = (1 - NEW_VALUE_SHARE) * self.balance + NEW_VALUE_SHARE * target
        return (self.balance * terms).sum()

    def max_over_mean(self, terms: Tensor) -> Tensor:
        """The authors' rule, as in their code: over the weight matrices, of the weighted terms.

        Their PDE residual keeps the weight 1 and sets the level for the other terms. Here the
        species with the largest gradient does.
        """
        matrices = [weight for weight in self.descent.weights if weight.ndim > 1]
        sizes = [list(map(torch.abs, self.gradients(term, matrices))) for term in terms]
        largest = torch.stack([torch.stack([m.max() for m in of_term]).max() for of_term in sizes])
        means = torch.stack([torch.stack([m.mean() for m in of_term]).mean() for of_term in sizes])
        leader = largest.argmax()
        target = largest[leader] / (self.balance * means)
        target[leader] = 1
        return target

    def equal_norms(self, terms: Tensor) -> Tensor:
        """Weights that give each term's gradient the geometric mean of the norms."""
        gradients = (self.gradients(term, self.descent.weights) for term in terms)
        norms = torch.stack([torch.nn.utils.get_total_norm(of_term) for of_term in gradients])
        return norms[(norms > 0) & norms.isfinite()].log().mean().exp() / norms

    def gradients(self, term: Tensor, weights: list[Tensor]) -> list[Tensor]:
        found = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
        return [gradient.double() for gradient in found]


class AdaptivePinn(Pinn):
    """The PINN with weights that balance the species' gradients, after Wang et al. (2021).

    An update takes a backward pass for each species, and moves each weight a tenth of the way to
    its target. The loss history shows the unweighted loss.
    """

    name = "adaptive-pinn"
    trainer = BalancingTrainer
    search_space: ClassVar[SearchSpace] = {
        **Pinn.search_space,
        "rule": ["equal-norms", "max-over-mean"],
        "rebalance_every": [10, 30, 100],
    }
    # Frequent updates pay only in a short training.
    with_adam: ClassVar[dict[str, Any]] = Pinn.with_adam | {"rebalance_every": 100}

    #: A weight's target. `max-over-mean` is the authors' rule, in which the species with the
    #: largest gradient stands in for their residual. `equal-norms` is ours: each gradient gets the
    #: geometric mean of all their norms.
    rule: Literal["equal-norms", "max-over-mean"] = "equal-norms"
    #: The steps between updates of the weights; by default 100 with Adam.
    rebalance_every: PositiveInt = 10
