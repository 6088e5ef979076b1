"""Small environments. Importing this module registers those that tests name on a command line."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes (episode number, step), pays step + 1, and terminates after 3, 4 or 5 steps."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    episode = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.episode + 1, 0
        return np.array([self.episode, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        observation = np.array([self.episode, self.time], np.float32)
        return observation, float(self.time), self.time == 3 + self.episode % 3, False, {}


class Echo(gymnasium.Env):
    """One step: observe a cue in [−1, 1], and lose the squared distance of the action from it."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, discrete=False):
        self.discrete = discrete
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.cue, {}

    def step(self, action):
        return self.cue, -float(((action - self.cue) ** 2).sum()), True, False, {}

    def get_state(self):
        return self.cue

    def set_state(self, state):
        self.cue = state


class Reach(Echo):
    """Echo in other units: it shows offset + scale·cue, and takes actions from low to high."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, low=-1.0, high=1.0, scale=1.0, offset=0.0):
        self.action_space = spaces.Box(low, high, (1,))
        self.low, self.high, self.scale, self.offset = low, high, scale, offset

    def seen(self):
        return self.offset + self.scale * np.array([self.cue[0], 0, 0.1], np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen(), {}

    def step(self, action):
        unit = 2 * (float(action[0]) - self.low) / (self.high - self.low) - 1
        return self.seen(), -abs(unit - float(self.cue[0])), True, False, {}


class AnySpaces(gymnasium.Env):
    """Never ends, and insists that its actions lie in its action space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


class Faulty(Echo):
    """Goes wrong at its step number `after`, unless the file `mended` exists."""

    def __init__(self, fault, after, mended=""):
        super().__init__()
        self.fault, self.left, self.mended = fault, after, mended

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        fault = self.fault if self.left < 0 and not os.path.exists(self.mended) else None
        if fault == "raise":
            raise OSError("the simulator lost its licence")
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        observation = observation * np.nan if fault == "observation" else observation
        return observation, np.nan if fault == "reward" else reward, *rest


def forked_vector(makers, **options):
    """The default context would start this process's one forkserver with nothing preloaded, and
    every later sweep's trial would import torch anew."""
    return gymnasium.vector.AsyncVectorEnv(makers, context="fork", **options)


gymnasium.register("Echo-v0", Echo)
gymnasium.register("Faulty-v0", Faulty)
