"""A tiny float64 classifier, with dense curvature that uses none of bqpg's maths."""

import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

EXACT = {"cg_iterations": 300, "cg_tolerance": 1e-13, "damping": 0.01}


class Problem:
    """23 parameters, in layers of 8 and 15. Each `gradient()` moves on to a new batch."""

    def __init__(self, seed=0):
        torch.manual_seed(seed)
        self.model = nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 5)).double()
        self.generator = torch.Generator().manual_seed(seed)

    @property
    def theta(self):
        return parameters_to_vector(self.model.parameters()).detach()

    def layers(self, first=(), second=()):
        pairs = (self.model[0], first), (self.model[2], second)
        return [{"params": layer.parameters(), **dict(own)} for layer, own in pairs]

    def gradient(self):
        self.inputs = torch.randn(30, 3, generator=self.generator).double()
        self.labels = (self.inputs @ torch.eye(3, 5).double()).argmax(1)
        self.model.zero_grad()
        self.loss().backward()
        return parameters_to_vector(p.grad for p in self.model.parameters())

    def loss(self):
        return cross_entropy(self.model(self.inputs), self.labels)

    def distribution(self):
        return Categorical(logits=self.model(self.inputs))

    def outputs_and_loss(self):
        outputs = self.model(self.inputs)
        return outputs, cross_entropy(outputs, self.labels)

    def logits_at(self, theta):
        w1, b1, w2, b2 = theta.split([6, 2, 10, 5])
        return (self.inputs @ w1.view(2, 3).T + b1).tanh() @ w2.view(5, 2).T + b2

    def fisher(self, theta):
        """The expected outer product of scores, summed over the classes."""
        scores = torch.func.jacrev(lambda at: self.logits_at(at).log_softmax(1))(theta)
        chances = self.logits_at(theta).softmax(1)
        return torch.einsum("nc,nci,ncj->ij", chances, scores, scores) / len(chances)

    def hessian(self):
        return torch.autograd.functional.hessian(
            lambda at: cross_entropy(self.logits_at(at), self.labels), self.theta, vectorize=True
        )

    def train(self, optimiser, steps, closure="distribution"):
        for _ in range(steps):
            self.gradient()
            optimiser.step(getattr(self, closure))
        return self.theta


def damped(matrix, damping=EXACT["damping"]):
    return matrix + damping * torch.eye(len(matrix), dtype=matrix.dtype)


def unit_step(matrix, gradient, lr):
    x = torch.linalg.solve(matrix, gradient)
    return -x * (lr / (gradient @ x)).sqrt()


def assert_close(found, wanted, tolerance=1e-9):
    assert (found - wanted).norm() <= tolerance * wanted.norm()
