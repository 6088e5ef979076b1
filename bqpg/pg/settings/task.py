"""The settings of the environments and their rollouts."""

from dataclasses import dataclass
from typing import Any

from bqpg.settings import Settings, setting
from bqpg.settings.readers import Reader

MAX_BATCH = 5_000_000

ROLLOUTS = Reader("rollouts")
BY_NAME = ROLLOUTS.unless("own env", "your own env function makes the task")
CAP = ROLLOUTS.unless("time limit", "the task has a time limit of its own")
BOUNDS = ROLLOUTS.unless("discrete actions", "the task's actions are discrete")
UNITS = BOUNDS.unless("unit bounds", "the task's bounds are ±1, or it has none")
MASKS = ROLLOUTS.unless(
    "no action mask", "the task's reset gives no action_mask for discrete actions"
)
COPIES = ROLLOUTS.unless("vector env", "your VectorEnv has its own number of environments")
NORMALISER = ROLLOUTS.only_if(lambda c: c.normalise_observations, "--normalise_observations is off")
ANCHOR = NORMALISER.unless("own policy", "it is for the built-in networks")
HISTORY = NORMALISER.only_if(
    lambda c: c.learns_prior or (c.critic == "replay" and c.critic_epochs > 1),
    "only the learned prior and --critic replay learn from earlier batches",
    or_own=("critic", "prior", "estimator"),
)


@dataclass(frozen=True, init=False)
class TaskSettings(Settings):
    """Read by `bqpg.pg.parts.task`."""

    env_kwargs: dict[str, Any] = setting({}, "keywords for the task, as '{g: 9.8}'", BY_NAME)
    wrappers: tuple[str, ...] = setting((), "as module:Name, innermost first", ROLLOUTS)
    log_info: tuple[str, ...] = setting((), "log these info keys' means, as info_KEY", ROLLOUTS)
    batch_size: int = setting(
        15_000,
        "samples an iteration; typed, it drops the preset's --batch_growth",
        ROLLOUTS,
        ge=2,
        le=MAX_BATCH,
    )
    batch_growth: float = setting(
        1.0, "batches start this many times smaller, and grow to that", ROLLOUTS, ge=1, le=1000
    )
    num_envs: int = setting(8, "environments that share a batch", COPIES, ge=1, le=4096)
    whole_episodes: bool = setting(True, "run past the batch size to episodes' ends", ROLLOUTS)
    normalise_observations: bool = setting(True, "standardise by running statistics", ROLLOUTS)
    episode_cap: int = setting(
        10_000, "time limit for a task that has none", CAP, ge=1, le=10_000_000
    )
    clip_actions: bool = setting(False, "clip actions to the task's bounds", BOUNDS)
    scale_actions: bool = setting(False, "act in units of the bounds, from −1 to 1", UNITS)
    action_masks: bool = setting(False, "take only what info['action_mask'] allows", MASKS)
    scale_free_observations: bool = setting(
        False, "standardise with no ε, and from the first step, so that no units matter", NORMALISER
    )
    damp_rare_inputs: bool = setting(
        False, "scale each input by how often it is not 0, unless it is a flag", NORMALISER
    )
    restandardise_history: bool = setting(
        False, "bring earlier batches up to date with those statistics", HISTORY
    )
    anchor_policy: bool = setting(
        False, "offset the first bias as those statistics move, once an episode terminates", ANCHOR
    )
    observation_clip: float = setting(5.0, "bound on standardised observations", NORMALISER, gt=0)
