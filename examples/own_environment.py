"""Train on your own environment, resume the run, and use the policy."""

import gymnasium
import numpy as np

import bqpg


class Slider(gymnasium.Env):
    """Push a point on a line to the origin, in 20 steps."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-2, 2, 1).astype(np.float32)
        return self.position, {}

    def step(self, action: np.ndarray) -> tuple:
        self.position = self.position + 0.25 * action
        return self.position, -abs(float(self.position[0])), False, False, {}

    # Optional: with these two, a resumed run goes on from the middle of its episodes.
    def get_state(self) -> np.ndarray:
        return self.position

    def set_state(self, state: np.ndarray) -> None:
        self.position = state


def make_slider() -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Slider(), 20)


if __name__ == "__main__":
    config = bqpg.Config(env_name="Slider", UAPG=True, batch_size=512, iterations=6, seed=0)
    run = bqpg.train(config, env=make_slider)
    run = bqpg.resume(run.path, iterations=12, env=make_slider)
    policy = bqpg.load_policy(run.path, env=make_slider)
    print(f"return {run.summary['eval_return_mean']:.1f}; at 1.5 it pushes {policy([1.5])}")
