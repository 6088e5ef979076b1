"""A team's loop: collect → private advantages → pool their moments → negotiate → step."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from bqpg.core.batch import Batch
from bqpg.core.seeding import derive_seed, global_stream, numpy_stream, torch_stream
from bqpg.critics.critic import NO_LEVEL
from bqpg.critics.targets import Targets
from bqpg.envs.collector import Plan
from bqpg.envs.engine import Engine
from bqpg.envs.rehearsal import agrees, largest_batch, rehearsing, require_episode_ends
from bqpg.envs.rollouts import Rollouts
from bqpg.errors import require
from bqpg.multiagent import admm
from bqpg.multiagent.agent import normaliser_for, policy_for
from bqpg.multiagent.config import NAVIGATIONS, MultiAgentConfig
from bqpg.multiagent.envs import ParallelFactory, TeamEngine, TeamEnv
from bqpg.multiagent.graph import Edge, edges_for
from bqpg.multiagent.imitation import imitating
from bqpg.multiagent.member import Member, Moments, PrivateBatch
from bqpg.multiagent.metrics import team_metrics
from bqpg.multiagent.roster import Roster
from bqpg.multiagent.seats import Seat, acting_policy, private_batch, seats_for
from bqpg.policies.policy import Policy
from bqpg.runs.learner import Metrics, Report
from bqpg.settings.sizes import check_block, check_policy
from bqpg.updates.line_search import LineSearch

KL_SLACK = 1.5  # a step's measured KL may be this many times --max_kl


class TeamLearner:
    """Trains a team. It passes moments and messages between the members, as a network would."""

    def __init__(self, config: MultiAgentConfig, *, env: ParallelFactory | None = None) -> None:
        self.config = config
        with rehearsing(config.env_name), closing(TeamEnv(config, env, None)) as example:
            self.roster = roster = example.roster
            self.seats = seats_for(config.mode, config.view, roster)
            self.edges = edges_for(config.graph, roster.names) if config.mode == "consensus" else []
            _check_size(config, roster, self.seats, self.edges)
            limit = largest_batch(
                lambda n: _check_size(config.amended(batch_size=n), roster, self.seats, self.edges),
                config.batch_size,
                config.batch_size + config.num_envs * config.episode_cap,
            )
            seed = derive_seed(config.seed, "rehearsal")  # this also refuses a team that breaks up
            require_episode_ends(TeamEngine([example]), seed, config.num_envs, limit)
            engine = _engines(config, example, by_name=env is None)
        self.facts = set() if roster.family.shared else {"discrete actions"}
        if config.level_critic and config.gamma == 1:
            logging.getLogger("bqpg").warning(NO_LEVEL)
        self.members = []
        for index, seat in enumerate(self.seats):
            with global_stream(config.seed, "weights", index):
                policy = policy_for(config, seat, roster)
                inputs = roster.joined(seat.seen, seat.own).observation_size
                self.members.append(Member(config, policy, inputs, roster.owners(seat.modelled)))
        search = LineSearch(accept_ratio=0.0, max_kl=KL_SLACK * config.max_kl)
        self.rules = admm.Rules(config.rho, config.max_kl, search, config.full_steps)
        plan = Plan(
            config.env_name,
            config.seed,
            config.batch_size,
            config.num_envs,
            whole_episodes=True,
            limit=limit,
        )
        normaliser, workers = normaliser_for(config, roster), config.workers(config.num_envs)
        self.rollouts = Rollouts(engine, self._acting(), normaliser, plan, workers)

    def iterate(self, iteration: int) -> Report:
        """Collect one batch, and update every member."""
        began = time.perf_counter()
        batch, returns = self.collect(iteration)
        time_rollout = time.perf_counter() - began
        private = (batch.rewards.sum(0) / len(returns)).tolist()
        own = {f"{name}/return": r for name, r in zip(self.roster.names, private, strict=True)}
        metrics = self.update(batch, iteration) | own | self.rollouts.metrics
        return Report(len(batch), returns, time_rollout, metrics)

    def collect(self, iteration: int) -> tuple[Batch, list[float]]:
        """Return whole episodes with rewards (n, agents), and the team's return in each."""
        return self.rollouts.collect(self._acting().flat(), iteration)

    def update(self, batch: Batch, iteration: int) -> Metrics:
        """Negotiate the members' steps on a batch, and take them."""
        batches, targets, agents = self.prepare(batch, iteration)
        for edge in self.schedule(iteration):
            admm.exchange(agents, edge)
        for agent in agents:
            if not agent.links:
                agent.propose()
        taken = [agent.proposal for agent in agents]
        for index, (member, agent) in enumerate(zip(self.members, agents, strict=True)):
            if self.config.imitation and agent.links:
                taken[index] = imitating(agent.objective, agent.proposal, index, self.rules)
            generator = torch_stream(self.config.seed, "critic", index, iteration)
            member.learn(batches[index], targets[index], taken[index].step, generator)
        return team_metrics(self.seats, self.edges, targets, agents, taken)

    def prepare(
        self, batch: Batch, iteration: int
    ) -> tuple[list[PrivateBatch], list[Targets], list[admm.Negotiator]]:
        """Return each member's share of the batch, its targets, and its side of the consensus."""
        batches = [private_batch(batch, seat, self.roster) for seat in self.seats]
        # While no reward varies, only the critics' error in level leads the team from its start.
        if self.config.level_critic and (batch.rewards != batch.rewards[0]).any():
            for member, own in zip(self.members, batches, strict=True):
                member.level_critic(own)
        targets = [member.targets(own) for member, own in zip(self.members, batches, strict=True)]
        moments = [Moments.of(own.advantages) for own in targets]
        if self.edges:  # separate scales would change the weights in the team's objective
            moments = [Moments.pooled(moments)] * len(moments)
        agents = []
        for index, member in enumerate(self.members):
            generator = torch_stream(self.config.seed, "update", index, iteration)
            objective = member.objective(batches[index], targets[index], moments[index], generator)
            agents.append(admm.Negotiator(objective, admm.signs_of(index, self.edges), self.rules))
        return batches, targets, agents

    def schedule(self, iteration: int) -> list[Edge]:
        """Return the edge that each of this batch's ADMM iterations uses."""
        if not self.edges:
            return []
        turns = np.arange(self.config.admm_iterations) % len(self.edges)
        if self.config.edge_order == "random":
            stream = numpy_stream(self.config.seed, "edges", iteration)
            turns = stream.integers(len(self.edges), size=len(turns))
        return [self.edges[turn] for turn in turns]

    def state_dict(self) -> dict[str, Any]:
        """Return all that later iterations depend on."""
        return {
            "members": [member.state_dict() for member in self.members],
            "normaliser": self.rollouts.normaliser.state_dict(),
            "rollouts": self.rollouts.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The inverse of `state_dict`."""
        for member, saved in zip(self.members, state["members"], strict=True):
            member.load_state_dict(saved)
        self.rollouts.normaliser.load_state_dict(state["normaliser"])
        self.rollouts.load_state_dict(state["rollouts"])

    def close(self) -> None:
        """End the workers."""
        self.rollouts.close()

    def _acting(self) -> Policy:
        return acting_policy([member.policy for member in self.members], self.seats, self.roster)


def _engines(config: MultiAgentConfig, example: TeamEnv, by_name: bool) -> Callable[[int], Engine]:
    """Return what makes an engine of a given size: the fast one, if it matches the task."""
    factory = example.factory

    def plain(count: int) -> Engine:
        return TeamEngine([TeamEnv(config, factory, None) for _ in range(count)])

    if not (by_name and config.env_name in NAVIGATIONS.values()):
        return plain
    from bqpg.multiagent.navigation_engine import CHECKED_STEPS, NavigationEngine, is_stock

    def fast(count: int) -> Engine:
        return NavigationEngine(TeamEnv(config, factory, None), count)

    return fast if is_stock(example) and agrees(fast, plain, CHECKED_STEPS) else plain


def _check_size(
    config: MultiAgentConfig, roster: Roster, seats: Sequence[Seat], edges: Sequence[Edge]
) -> None:
    require(
        config.admm_iterations >= len(edges),
        f"--admm_iterations must be at least the graph's {len(edges)} edges; "
        f"got {config.admm_iterations}.",
    )
    numbers = 8 * len(edges) * len(roster.agents)  # y and z at both ends, in double precision
    for seat in seats:
        spaces = roster.joined(seat.seen, seat.modelled)
        check_policy(config, spaces.observation_size, spaces.family.width)
        numbers += spaces.observation_size + sum(config.hidden_sizes) + 4 * spaces.family.width
    name = "--batch_size times the team's layer sizes and messages"
    check_block(name, numbers * config.batch_size)
