"""The two presets, as changes to Config's defaults.

`paper` is the method of Akella et al. (2021) with their code's settings, and never changes.
`tuned` is our best, and may improve between releases; a run records every value.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bqpg.settings.task_ids import find_task

PRESETS: dict[str, dict[str, Any]] = {
    "tuned": {
        "env_name": "Hopper-v5",
        "pg_algorithm": "TRPO",
        "total_steps": 1_000_000,
        "batch_size": 4096,
        "batch_growth": 4.0,
        "num_envs": 16,
        "whole_episodes": False,
        "clip_actions": True,
        "scale_actions": True,
        "action_masks": True,
        "scale_free_observations": True,
        "damp_rare_inputs": True,
        "restandardise_history": True,
        "anchor_policy": True,
        "observation_clip": 10.0,
        "init": "orthogonal",
        "max_input_gain": 0.5,
        "log_std": -0.5,
        "max_action_noise": 1.1,
        "tau": 0.9,
        "advantage_flag": True,
        "bootstrap_timeouts": True,
        "critic": "replay",
        "critic_tau": 0.97,
        "critic_first": True,
        "critic_lr": 3e-3,
        "critic_epochs": 8,
        "prior_mean": "learned",
        "prior_batches": 8,
        "prior_history": 65_536,
        "prior_steps": 128,
        "prior_variance_power": 0.5,
        "fisher_kernel": "flat",
        "fisher_scale": "evidence",
        "evidence_floor": 0.4,
        "svd_low_rank": 16,
        "fisher_coefficient": 2.5e-4,  # read only with --fisher_scale adam
        "state_coefficient": 0.01,
        "gp_lr": 3e-3,
        "gradient_units": "mc",
        "UAPG_rule": "radius",
        "UAPG_epsilon": 1.4,
        "svd_warm_start": True,
        "compare_to_mc": True,
        "weight_decay": 0.0,
        "npg_step": "normalised",
        "damping": 0.15,
        "cg_iterations": 10,
        "step_kl": 0.04,
        "max_kl": 0.6,
        "log_std_rate": 0.12,
        "backtrack_ratio": 0.8,
        "num_threads": 1,  # more gain nothing on a batch this small, and stall on a busy machine
    },
    "paper": {"iterations": 1000},
}
TUNED_MC = {"tau": 0.92}
TUNED_BQ_TRPO = {"relax_after": 200_000}
RELAXING = {"damping", "cg_iterations", "evidence_floor"}  # what that changes
TUNED_FIXED_KL = {"step_kl": None, "max_kl": 0.04, "batch_growth": 1.0}
TUNED_OTHER_UPDATES = TUNED_FIXED_KL | {  # the preset's values of these were tuned for TRPO alone
    "anchor_policy": False,
    "max_input_gain": None,
    "restandardise_history": False,
    "critic": "mlp",
    "level_critic": True,
    "critic_lr": 2e-3,
    "critic_epochs": 10,
    "prior_batches": 4,
    "prior_history": 0,
    "prior_steps": 64,
    "prior_variance_power": 0.7,
    "evidence_floor": 0.05,
    "UAPG_epsilon": 2.0,
    "damping": 0.05,
    "cg_iterations": 15,
    "log_std_rate": 0.2,
}
TUNED_LR = {"VanillaPG": 0.01} | {"normalised": 0.02, "measured": 0.02, "adam": 3e-3}  # NPG's steps
TUNED_PLAIN_NPG = {"lr": 0.08}  # not with a memory or blocks, which can understate a step's KL
TUNED_PPO = {"batch_size": 2048, "tau": 0.92, "lr": 5e-4}
TUNED_TASKS: dict[str, dict[str, Any]] = {
    "Swimmer": {"gamma": 0.9999},  # its strokes pay off over hundreds of steps (as in the RL Zoo)
}


class PaperTask(NamedTuple):
    """The settings that the paper's code has for one task, for VanillaPG and for NPG or TRPO."""

    advantage_flag: bool
    vanilla_rank: int
    natural_rank: int
    vanilla_lr: float
    natural_lr: float


PAPER_TASKS = {
    "Swimmer": PaperTask(False, 25, 30, 0.0007, 0.0021),
    "Hopper": PaperTask(False, 40, 45, 0.0007, 0.0021),
    "Walker2d": PaperTask(False, 50, 75, 0.0021, 0.0021),
    "HalfCheetah": PaperTask(True, 60, 90, 0.00231, 0.007),
    "Ant": PaperTask(True, 50, 90, 0.007, 0.007),
    "Humanoid": PaperTask(True, 100, 100, 0.00231, 0.00231),
    "HumanoidStandup": PaperTask(True, 50, 140, 0.0007, 0.0021),
}
PAPER_STANDUP_MC_NPG_LR = 0.000231


def values(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the chosen preset's values, with those for the chosen task and update on top."""
    preset = PRESETS[given.get("preset", defaults["preset"])]
    chosen = {**defaults, **preset, **given}
    task = find_task(chosen["env_name"], PAPER_TASKS)
    is_paper = chosen["preset"] == "paper"
    return preset | (_paper(task, chosen) if is_paper else _tuned(task, chosen, given))


def _tuned(task: str, chosen: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A typed KL, batch size or damping stays fixed, and --prior_batches are the latest ones."""
    update, is_mc = chosen["pg_algorithm"], chosen["pg_estimator"] == "MC"
    is_fixed = given["step_kl"] is None if "step_kl" in given else "max_kl" in given
    relaxes = update == "TRPO" and not is_mc and not RELAXING & given.keys()
    is_adaptive = chosen["optimizer"] != "natural" or chosen["block_diagonal"]
    is_plain_npg = update == "NPG" and chosen["npg_step"] != "adam" and not is_adaptive
    return {
        **(TUNED_BQ_TRPO if relaxes else {}),
        **({"batch_growth": 1.0} if "batch_size" in given else {}),
        **(TUNED_FIXED_KL if is_fixed else {}),
        **({"prior_history": 0} if "prior_batches" in given else {}),
        **(TUNED_OTHER_UPDATES if update != "TRPO" else {}),
        **(TUNED_MC if is_mc else {}),
        **({"damping": 0.1} if is_mc and update != "TRPO" else {}),
        "lr": TUNED_LR[update if update == "VanillaPG" else chosen["npg_step"]],
        **(TUNED_PLAIN_NPG if is_plain_npg else {}),
        **(TUNED_PPO if update == "PPO" else {}),
        **TUNED_TASKS.get(task, {}),
    }


def _paper(task: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    kernel = {"fisher_kernel": "flat"} if chosen["prior_mean"] == "learned" else {}
    if not task:
        return kernel
    row, vanilla = PAPER_TASKS[task], chosen["pg_algorithm"] in ("VanillaPG", "PPO")
    lr = row.vanilla_lr if vanilla else row.natural_lr
    if task == "HumanoidStandup" and not vanilla and chosen["pg_estimator"] == "MC":
        lr = PAPER_STANDUP_MC_NPG_LR
    rank = row.vanilla_rank if vanilla else row.natural_rank
    return {"advantage_flag": row.advantage_flag, "svd_low_rank": rank, "lr": lr, **kernel}
