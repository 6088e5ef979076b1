"""Stable-Baselines3's learners, with the MuJoCo settings of the RL Baselines3 Zoo 2.9 (for v4)."""

import time
from collections.abc import Callable
from typing import Any

import torch
from sb3_contrib import TRPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common import env_util, logger, vec_env

from bqpg.settings.run import usable_cores

WIDE = {
    "log_std_init": -2,
    "ortho_init": False,
    "activation_fn": torch.nn.ReLU,
    "net_arch": {"pi": [256, 256], "vf": [256, 256]},
}
ZOO: dict[str, dict[str, Any]] = {
    "TRPO": {"n_steps": 1024, "cg_max_steps": 25, "n_critic_updates": 20},
    "PPO": {},
    "SAC": {"learning_starts": 10_000},
}
ZOO_BY_TASK: dict[tuple[str, str], dict[str, Any]] = {
    ("TRPO", "HalfCheetah-v5"): {"target_kl": 0.04},
    ("PPO", "Hopper-v5"): {
        "n_steps": 512,
        "batch_size": 32,
        "n_epochs": 5,
        "gamma": 0.999,
        "gae_lambda": 0.99,
        "learning_rate": 9.80828e-5,
        "ent_coef": 0.00229519,
        "vf_coef": 0.835671,
        "max_grad_norm": 0.7,
        "policy_kwargs": WIDE,
    },
    ("PPO", "HalfCheetah-v5"): {
        "n_steps": 512,
        "n_epochs": 20,
        "gamma": 0.98,
        "gae_lambda": 0.92,
        "learning_rate": 2.0633e-5,
        "ent_coef": 0.000401762,
        "vf_coef": 0.58096,
        "clip_range": 0.1,
        "max_grad_norm": 0.8,
        "policy_kwargs": WIDE,
    },
}
KINDS = {"TRPO": TRPO, "PPO": PPO, "SAC": SAC}
TRIAL_STEPS = 300  # an on-policy learner rounds this up to one iteration


def model_for(name: str, task: str, seed: int, **changes: Any) -> Any:
    """The on-policy learners have normalised observations and rewards, and TRPO has two envs."""
    options = ZOO[name] | ZOO_BY_TASK.get((name, task), {}) | changes
    envs = env_util.make_vec_env(task, 2 if name == "TRPO" else 1, seed)
    if name != "SAC":
        envs = vec_env.VecNormalize(envs, gamma=options.get("gamma", 0.99))
    model = KINDS[name]("MlpPolicy", envs, seed=seed, device="cpu", **options)
    model.set_logger(logger.Logger(None, []))
    return model


def fastest_threads(name: str, task: str) -> int:
    """Return whichever of one thread and one a core trains this learner faster."""
    model = model_for(name, task, 0, **({"learning_starts": 0} if name == "SAC" else {}))

    def seconds(threads: int) -> float:
        torch.set_num_threads(threads)
        began = time.perf_counter()
        model.learn(TRIAL_STEPS, reset_num_timesteps=False)
        return time.perf_counter() - began

    return min([1, usable_cores()] * 3, key=seconds)


def train(
    name: str, task: str, seed: int, threads: int, goes_on: Callable[[list[float]], bool]
) -> int:
    """Train for as long as `goes_on(the episodes' returns so far)`, and return the steps taken."""
    torch.set_num_threads(threads)
    model, returns = model_for(name, task, seed), []

    def on_step(variables: dict[str, Any], _: object) -> bool:
        returns.extend(info["episode"]["r"] for info in variables["infos"] if "episode" in info)
        return goes_on(returns)

    model.learn(10**9, callback=on_step)  # no schedule reads this length
    return model.num_timesteps
