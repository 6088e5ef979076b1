"""A PettingZoo toy with a known best policy, and small runs of teams."""

import numpy as np
import pettingzoo
from gymnasium import spaces

from bqpg.multiagent import MultiAgentConfig

FAVOURS = "support.teams:favours_v0"
SMALL = {
    "env_name": FAVOURS,
    "seed": 0,
    "iterations": 2,
    "batch_size": 60,
    "num_envs": 2,
    "num_workers": 1,
    "hidden_sizes": [6],
    "admm_iterations": 6,
    "cg_iterations": 4,
    "max_kl": 0.02,
    "svd_low_rank": 3,
    "critic_epochs": 1,
    "eval_episodes": 0,
    "progress": False,
}


def team_config(**changes):
    return MultiAgentConfig(**SMALL | changes)


class Favours(pettingzoo.ParallelEnv):
    """A favour costs its giver 1 and pays the next agent 3. So the selfish give none.

    The agents' spaces all differ. A favour is the highest choice, or the first of some numbers in
    [0, 1]. `leaver` ends its own episode at the second step, and `latecomer` misses the first.
    """

    def __init__(self, kinds="ddd", length=3, random_length=False, leaver=None, latecomer=None):
        self.possible_agents = [f"player_{index}" for index in range(len(kinds))]
        self.kinds, self.length, self.random_length = kinds, length, random_length
        self.leaver, self.latecomer = leaver, latecomer

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1 + self.possible_agents.index(agent),))

    def action_space(self, agent):
        index = self.possible_agents.index(agent)
        return {
            "d": spaces.Discrete(2 + index, start=index),
            "m": spaces.MultiDiscrete([2, 3]),
            "c": spaces.Box(0, 1, (1 + index,)),
            "b": spaces.MultiBinary(2),
        }[self.kinds[index]]

    def reset(self, seed=None, options=None):
        self.random, self.steps = np.random.RandomState(seed), 0
        self.agents = [agent for agent in self.possible_agents if agent != self.latecomer]
        self.last = self.random.randint(1, self.length + 1) if self.random_length else self.length
        return self.observations(), {}

    def observations(self):
        shapes = {agent: self.observation_space(agent).shape for agent in self.agents}
        return {agent: self.random.uniform(-1, 1, shape) for agent, shape in shapes.items()}

    def favour(self, agent, action):
        space = self.action_space(agent)
        assert space.contains(action), (agent, action)
        if isinstance(space, spaces.Discrete):
            return float(action == space.start + space.n - 1)
        return float(action[0])

    def step(self, actions):
        self.steps += 1
        given = [self.favour(agent, actions[agent]) for agent in self.agents]
        rewards = {agent: 3 * given[i - 1] - given[i] for i, agent in enumerate(self.agents)}
        over = self.steps >= self.last
        ended = {a: over or (a == self.leaver and self.steps == 2) for a in self.agents}
        return self.observations(), rewards, ended, dict.fromkeys(self.agents, False), {}


pettingzoo.register("parallel", "favours_v0", Favours)
