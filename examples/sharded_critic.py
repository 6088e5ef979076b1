"""Fit one critic on rollouts that are sharded over processes.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 -m examples.sharded_critic

Each process plays its own CartPole episodes with a random policy, and keeps them to itself. Only
gradients travel. With plain `python -m` it runs alone.
"""

import gymnasium
import numpy as np
import torch
from torch import Tensor, distributed, nn

from bqpg.optim import SynchronisedAdam

DISCOUNT = 0.9
EPISODES = 100
STEPS = 300
MINIBATCH = 128


def shard(seed: int) -> tuple[Tensor, Tensor]:
    """Return observations (n, 4), and the discounted return (n, 1) that followed each."""
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=seed)
    env.action_space.seed(seed)
    observations, returns = [], []
    for _ in range(EPISODES):
        observation, length, over = env.reset()[0], 0, False
        while not over:
            observations.append(observation)
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            length, over = length + 1, terminated or truncated
        returns += [(1 - DISCOUNT**left) / (1 - DISCOUNT) for left in range(length, 0, -1)]
    return torch.from_numpy(np.array(observations)), torch.tensor(returns)[:, None]


def main() -> None:
    rank = 0
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("gloo")
        rank = distributed.get_rank()
    torch.manual_seed(rank)
    observations, returns = shard(seed=1 + rank)
    critic = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 1))
    optimiser = SynchronisedAdam(critic.parameters(), lr=0.03)  # copies rank 0's weights to all

    for _ in range(STEPS):
        rows = torch.randint(len(returns), (MINIBATCH,))
        optimiser.zero_grad()
        nn.functional.mse_loss(critic(observations[rows]), returns[rows]).backward()
        optimiser.step()
    optimiser.check()

    observations, returns = shard(seed=0)
    explained = 1 - (critic(observations) - returns).square().mean() / returns.var()
    print(f"rank {rank} explains {explained:.4f} of the variance of unseen returns\n", end="")
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
