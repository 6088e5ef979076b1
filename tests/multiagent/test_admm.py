"""ADMM on linear problems, whose solutions are known in closed form."""

import math

import pytest
import torch

from bqpg.multiagent import admm
from bqpg.multiagent.graph import edges_for
from bqpg.updates.line_search import LineSearch
from support.dense import generator, relative_error

SAMPLES, PARAMETERS, MAX_KL = 40, 5, 0.003
NO_BACKTRACKING = LineSearch(trials=1, accept_ratio=None)
BACKTRACKING = LineSearch(accept_ratio=0.0, max_kl=1.5 * MAX_KL)


class Linear:
    """ℓ = JΔ and F = JᵀJ/B. The measured KL and ℓ can be made to exceed what those predict."""

    def __init__(self, jacobian, advantages, kl_excess=1.0, ratio_excess=1.0):
        self.jacobian, self.kl_excess, self.ratio_excess = jacobian, kl_excess, ratio_excess
        self.fisher = torch.einsum("bnp,bnq->pq", jacobian, jacobian) / SAMPLES
        self.gradient = torch.einsum("bnp,b->p", jacobian, advantages) / SAMPLES
        self.unmoved = self.measure(torch.zeros_like(self.gradient))

    def pull(self, weights):
        return torch.einsum("bnp,bn->p", self.jacobian, weights) / SAMPLES

    def solve(self, vector):
        return torch.linalg.solve(self.fisher, vector)

    def measure(self, step):
        kl = self.kl_excess * float(step @ self.fisher @ step) / 2
        ratios = self.ratio_excess * self.jacobian @ step
        return admm.Proposal(step, ratios, float(self.gradient @ step), kl)


def objectives(count, seed=0, **excess):
    random = generator(seed)
    jacobian = torch.randn(SAMPLES, count, PARAMETERS, generator=random).double()
    advantages = torch.randn(count, SAMPLES, generator=random).double()
    return [Linear(jacobian, own, **excess) for own in advantages]


def negotiate(each, edges, iterations, rho=1.0, search=NO_BACKTRACKING, max_kl=MAX_KL):
    rules = admm.Rules(rho, max_kl, search)
    agents = [admm.Negotiator(own, admm.signs_of(i, edges), rules) for i, own in enumerate(each)]
    for iteration in range(iterations):
        admm.exchange(agents, edges[iteration % len(edges)])
    return agents


def central_step(each):
    gradient = sum(own.gradient for own in each)
    natural = torch.linalg.solve(each[0].fisher, gradient)
    return math.sqrt(2 * MAX_KL / (gradient @ natural)) * natural


@pytest.mark.parametrize(
    ("graph", "count", "rho", "iterations", "tolerance"),
    [
        ("ring", 3, 1.0, 100, 1e-3),
        ("ring", 3, 1.0, 400, 1e-12),
        ("ring", 2, 3.0, 150, 1e-10),
        ("complete", 4, 1.0, 500, 1e-10),
        ("0-1 2-1 1-3", 4, 2.0, 500, 1e-10),
    ],
)
def test_every_agent_reaches_the_central_step(graph, count, rho, iterations, tolerance):
    each, edges = objectives(count), edges_for(graph, range(count))
    agents = negotiate(each, edges, iterations, rho)
    for agent in agents:
        assert relative_error(agent.proposal.step, central_step(each)) < tolerance
        assert agent.residual() < tolerance**2
    assert admm.disagreement(agents, edges) < tolerance**2


@pytest.mark.parametrize("seed", range(3))
def test_an_exchange_balances_its_own_edge_and_touches_no_other(seed):
    edges = edges_for("ring", range(4))
    agents = negotiate(objectives(4, seed), edges, 9, rho=0.7)
    before = [dict(agent.links) for agent in agents]
    admm.exchange(agents, (1, 2))
    ours, theirs = agents[1].links[2], agents[2].links[1]
    gap = (agents[1].proposal.log_ratios - agents[2].proposal.log_ratios) / 2
    assert ours.target.abs().max() > 1e-3
    assert (ours.target + theirs.target).abs().max() < 1e-15
    assert torch.equal(ours.multiplier, theirs.multiplier)
    assert torch.allclose(ours.multiplier, before[1][2].multiplier + 0.7 * gap, atol=1e-15)
    for index, agent in enumerate(agents):
        for neighbour, link in agent.links.items():
            assert (link is before[index][neighbour]) == ({index, neighbour} != {1, 2})


@pytest.mark.parametrize("max_kl", [1e-4, 1e3])
def test_a_proposal_minimises_the_lagrangian_as_it_is_defined(max_kl):
    """The conditions of Karush, Kuhn and Tucker, on the trust region's edge and inside it."""
    agent = negotiate(objectives(3), edges_for("ring", range(3)), 4, 0.7, max_kl=max_kl)[2]
    agent.propose()
    own, step = agent.objective, agent.proposal.step.clone().requires_grad_()
    value = -own.gradient @ step
    for link in agent.links.values():
        residual = link.sign * own.jacobian @ step - link.target
        value = value + (link.multiplier * residual + 0.7 / 2 * residual**2).sum(1).mean()
    (slope,), outward = torch.autograd.grad(value, step), own.fisher @ step.detach()
    assert agent.lagrangian() == pytest.approx(value.item())
    if max_kl > 1:
        assert slope.norm() < 1e-12
    else:
        assert agent.proposal.kl == pytest.approx(max_kl)
        assert relative_error(slope / slope.norm(), -outward / outward.norm()) < 1e-12


def test_an_agent_with_no_edges_takes_the_trust_region_step():
    each = objectives(1)
    (agent,) = negotiate(each, [], 0, search=BACKTRACKING)
    agent.propose()
    assert relative_error(agent.proposal.step, central_step(each)) < 1e-12


def test_the_search_halves_a_step_whose_kl_is_too_large():
    (agent,) = negotiate(objectives(1, kl_excess=7), [], 0, search=BACKTRACKING)
    agent.propose()
    assert agent.proposal.kl == pytest.approx(7 / 16 * MAX_KL)


def test_the_search_halves_a_step_that_raises_the_lagrangian():
    search = LineSearch(accept_ratio=0.0)
    agent, _ = negotiate(objectives(2, ratio_excess=2), [(0, 1)], 0, search=search, max_kl=1e3)
    agent.propose()  # −ℒ is (f − 2f²)·b·x at the fraction f
    assert agent.proposal.kl > 0
    assert (
        relative_error(agent.proposal.step, agent.objective.solve(agent.objective.gradient) / 4)
        < 1e-12
    )


@pytest.mark.parametrize(
    ("scale", "kl_excess", "outcome"),
    [(0, 1, "skipped"), (math.nan, 1, "skipped"), (1, 1e9, "rejected"), (1, math.nan, "rejected")],
)
def test_with_no_usable_step_an_agent_stays_where_it_began(scale, kl_excess, outcome):
    (agent,) = negotiate(objectives(1), [], 0, search=BACKTRACKING)
    agent.propose()
    agent.objective.gradient, agent.objective.kl_excess = (
        scale * agent.objective.gradient,
        kl_excess,
    )
    assert not agent.propose().log_ratios.any()
    assert not agent.proposal.step.any()
    assert agent.outcome == outcome
