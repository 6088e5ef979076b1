"""Models and batches that torch itself makes awkward."""

import math

import torch
from torch import nn
from torch.distributions import Categorical

import bqpg
from bqpg.optim import NaturalAdam
from support.runs import small_config, untimed


class Attending(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.embed, self.head = nn.Linear(inputs, 8), nn.Linear(8, outputs)

    def forward(self, x):
        tokens = self.embed(x).view(-1, 1, 2, 4)
        attended = nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)
        return self.head(attended.flatten(1))


def step(optimiser, model, inputs, labels):
    optimiser.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    optimiser.step(lambda: Categorical(logits=model(inputs)))
    return loss.item()


def test_attention_can_be_optimised():
    torch.manual_seed(0)
    model, inputs = Attending(3, 2), torch.randn(64, 3)
    optimiser = NaturalAdam(model.parameters(), 0.01, "fisher", lag="linear")
    losses = [step(optimiser, model, inputs, (inputs[:, 0] > 0).long()) for _ in range(10)]
    assert losses[-1] < 0.7 * losses[0]


def test_attention_can_be_a_policy(tmp_path):
    bqpg.train(small_config(run_dir=tmp_path, UAPG=True), policy=Attending)
    assert {line["step_outcome"] for line in untimed(tmp_path)} == {"accepted"}


def test_a_nan_batch_skips_the_step_though_its_distribution_would_raise():
    model = nn.Linear(3, 2)
    before, optimiser = model.weight.clone(), NaturalAdam(model.parameters(), 0.01, "fisher")
    step(optimiser, model, torch.full((4, 3), math.nan), torch.zeros(4).long())
    assert "not finite" in optimiser.reports[0].skipped
    assert torch.equal(model.weight, before)
