"""A new estimator: Monte Carlo with outlying advantages clipped at a running quantile."""

import torch

import bqpg
from bqpg.estimators import Batch, Critic, Estimate, Estimator, LinearisedPolicy, Targets, weighted


class Winsorised(Estimator):
    saved = ("bound",)  # what checkpoints must hold

    def __init__(self) -> None:
        self.bound = 2.0

    def estimate(
        self,
        batch: Batch,
        targets: Targets,
        critic: Critic,
        policy: LinearisedPolicy,
        generator: torch.Generator,
    ) -> Estimate:
        self.bound += 0.2 * (float(targets.y.abs().quantile(0.95)) - self.bound)
        estimate = weighted(policy, targets.y.clamp(-self.bound, self.bound))
        estimate.metrics["clip_bound"] = self.bound
        return estimate


if __name__ == "__main__":
    config = bqpg.Config(env_name="CartPole-v1", batch_size=1024, iterations=6, seed=0)
    run = bqpg.train(config, estimator=Winsorised())
    print(f"return {run.summary['eval_return_mean']:.1f}, bound {run.summary['clip_bound']:.2f}")
