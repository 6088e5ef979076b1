"""Use your own policy network. Any module that gives means or logits works, through torch.func."""

from torch import Tensor, nn

import bqpg


class Residual(nn.Module):
    def __init__(self, observation_size: int, output_size: int) -> None:
        super().__init__()
        self.embed = nn.Linear(observation_size, 32)
        self.block = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 32), nn.SiLU())
        self.head = nn.Linear(32, output_size)
        nn.init.zeros_(self.head.weight)

    def forward(self, observations: Tensor) -> Tensor:
        hidden = self.embed(observations)
        return self.head(hidden + self.block(hidden))


if __name__ == "__main__":
    config = bqpg.Config(env_name="CartPole-v1", UAPG=True, batch_size=1024, iterations=6, seed=0)
    run = bqpg.train(config, policy=Residual)
    print(f"return {run.summary['eval_return_mean']:.1f}")
