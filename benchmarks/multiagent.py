"""The cost of consensus: one ADMM iteration, and a batch's update at 3 and 8 agents.

100 iterations are 200 local solves. They are compared with 200 policy updates of the same network
on the same batch: the core's TRPO, and one that also takes its Fisher matrix from every fifth
sample, which isolates what linearising once saves. None of the three includes the critic.
"""

from contextlib import closing

import torch

from benchmarks.harness import Figure, alternate, ratios, report
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.estimators.estimate import weighted
from bqpg.multiagent import MultiAgentConfig, admm
from bqpg.multiagent.learner import TeamLearner
from bqpg.multiagent.member import Moments
from bqpg.updates.direction import NaturalSolver
from bqpg.updates.steps import TrustRegionStep

SETTINGS = {"batch_size": 5000, "hidden_sizes": (64, 64), "admm_iterations": 100}
ROUNDS = 2
UPDATES = 10  # separate updates that are timed in a round


def team(agents: int) -> closing[TeamLearner]:
    config = MultiAgentConfig(seed=0, env_kwargs={"N": agents}, num_workers=1, **SETTINGS)
    return closing(TeamLearner(config))


def iteration_figures() -> list[Figure]:
    with team(3) as learner:
        batch, _ = learner.collect(1)
    config, member, generator = learner.config, learner.members[0], torch.Generator()
    (own, *_), (targets, *_), _ = learner.prepare(batch, 1)

    def consensus() -> None:
        agents = learner.prepare(batch, 1)[2]
        for edge in learner.schedule(1):
            admm.exchange(agents, edge)

    def core() -> None:
        for _ in range(UPDATES):
            policy = LinearisedPolicy(member.policy, (own.observations,), own.actions)
            estimate = weighted(policy, targets.y)
            solver = NaturalSolver(config.damping, config.cg_iterations)
            direction = solver.solve(policy, estimate, generator)
            TrustRegionStep(config.max_kl, learner.rules.search).step(policy, estimate, direction)

    def subsampled() -> None:
        for _ in range(UPDATES):
            objective = member.objective(own, targets, Moments.of(targets.advantages), generator)
            admm.Negotiator(objective, {}, learner.rules).propose()

    seconds = alternate({"consensus": consensus, "core": core, "subsampled": subsampled}, ROUNDS)

    def against(name: str) -> list[float]:
        return ratios(seconds["consensus"], [200 * each / UPDATES for each in seconds[name]])

    return [
        Figure("one ADMM iteration, 3 agents (ms)", [10 * each for each in seconds["consensus"]]),
        Figure("100 iterations / 200 TRPO updates", against("core"), at_most=0.5),
        Figure("100 iterations / 200 with the same subsampled Fisher", against("subsampled")),
    ]


def batch_figures(agents: int) -> list[Figure]:
    with team(agents) as learner:
        reports = alternate({"rollout": lambda: learner.collect(1)}, ROUNDS)
        batch, _ = learner.collect(2)
        reports |= alternate({"update": lambda: learner.update(batch, 2)}, ROUNDS)
    return [Figure(f"a batch's {part}, {agents} agents (s)", reports[part]) for part in reports]


def main() -> None:
    torch.set_num_threads(1)
    figures = [*iteration_figures(), *batch_figures(3), *batch_figures(8)]
    report("multiagent", figures, settings=SETTINGS, threads=1)


if __name__ == "__main__":
    main()
