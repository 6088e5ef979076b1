"""A run's environments, spaces and rollouts."""

import logging
from contextlib import closing
from typing import Any

from gymnasium.vector import VectorEnv

from bqpg.core.seeding import derive_seed
from bqpg.envs import locomotion
from bqpg.envs.collector import Plan
from bqpg.envs.engine import Engine
from bqpg.envs.layers import has_own_time_limit, horizon, warn_of_wrappers
from bqpg.envs.making import EnvFactory as EnvFactory
from bqpg.envs.making import registered, task_factory, task_name
from bqpg.envs.normaliser import Normaliser
from bqpg.envs.rehearsal import largest_batch, rehearsing, require_episode_ends
from bqpg.envs.rollouts import Rollouts
from bqpg.envs.spaces import Spaces
from bqpg.envs.vector import VectorEngine
from bqpg.errors import require
from bqpg.pg.config import Config
from bqpg.pg.settings.task import MAX_BATCH
from bqpg.policies.policy import Policy


def env_for(config: Config, factory: EnvFactory | None, render_mode: str | None = None) -> Any:
    """Return a new Env or VectorEnv: the one that `factory` makes, or else the named one."""
    return _factory_for(config, factory)(render_mode)


def named_after(config: Config, factory: EnvFactory) -> Config:
    """Label a run on the user's own environment, unless they have named it themselves."""
    if config.env_name != Config(preset=config.preset).env_name:
        return config
    with closing(env_for(config, factory)) as env:
        return config.amended(env_name=task_name(env))


def spaces_for(config: Config, env: Any) -> Spaces:
    """Return the spaces of one environment, if a policy of this size can be trained on them."""
    single = "single_" if isinstance(env, VectorEnv) else ""
    spaces = Spaces(
        getattr(env, f"{single}observation_space"),
        getattr(env, f"{single}action_space"),
        config.clip_actions,
        config.scale_actions,
        config.action_masks,
    )
    config.check_size(spaces.observation_size, spaces.family.width)
    return spaces


def engine_for(env: Any, spaces: Spaces) -> Engine:
    """Return an engine that steps this one Env or VectorEnv."""
    return VectorEngine(env, spaces) if isinstance(env, VectorEnv) else Engine([env], spaces)


def task_facts(env: Any, spaces: Spaces) -> set[str]:
    """Return what decides, beside the settings, which of them a run on this task reads.

    This may reset the environment, to see whether it gives a mask.
    """
    discrete, engine = not spaces.family.shared, engine_for(env, spaces)
    if discrete:
        with rehearsing(task_name(env)):
            engine.reset(0, seed=0)
    facts = {
        "discrete actions": discrete,
        "no action mask": engine.infos[0].get("action_mask") is None,
        "unit bounds": not discrete and not spaces.has_other_units(),
        "time limit": has_own_time_limit(env),
        "vector env": engine.lockstep,
    }
    return {fact for fact, holds in facts.items() if holds}


def normaliser_for(config: Config, spaces: Spaces) -> Normaliser:
    """Return a normaliser that has seen nothing."""
    kind = config.normalise_observations, config.scale_free_observations, config.damp_rare_inputs
    return Normaliser(spaces.observation_size, config.observation_clip, *kind)


def rollouts_for(
    config: Config, spaces: Spaces, policy: Policy, factory: EnvFactory | None
) -> Rollouts:
    """Start the workers, each with the fastest engine that gives what the task itself does."""
    make = _factory_for(config, factory)
    with closing(make()) as example, rehearsing(config.env_name):
        warn_of_wrappers(example)
        vector = isinstance(example, VectorEnv)
        num_envs = _vector_size(config, example) if vector else config.num_envs
        by_name = factory is None and not config.env_kwargs and not config.log_info
        fast = by_name and locomotion.suits(make, example, spaces)
        limit = _batch_limit(config, example, spaces, num_envs)

    def engine(count: int) -> Engine:
        if vector:
            return VectorEngine(make(), spaces)
        envs = [make() for _ in range(count)]
        return locomotion.LocomotionEngine(envs, spaces) if fast else Engine(envs, spaces)

    workers = 1 if vector else config.workers(num_envs)
    plan = Plan(
        config.env_name,
        config.seed,
        config.batch_size,
        num_envs,
        config.whole_episodes,
        limit,
        info_keys=config.log_info,
        records_standardisation=config.restandardise_history,
    )
    return Rollouts(engine, policy, normaliser_for(config, spaces), plan, workers)


def _factory_for(config: Config, factory: EnvFactory | None) -> EnvFactory:
    if factory is None:
        factory = registered(config.env_name, config.env_kwargs)
    return task_factory(factory, config.episode_cap, config.wrappers)


def _vector_size(config: Config, vector: VectorEnv) -> int:
    require(
        vector.num_envs <= config.batch_size,
        f"--batch_size must be at least the VectorEnv's {vector.num_envs} environments.",
    )
    if config.num_workers > 1:
        logging.getLogger("bqpg").warning(
            "--num_workers has no effect: a VectorEnv is stepped in this process."
        )
    return vector.num_envs


def _batch_limit(config: Config, example: Any, spaces: Spaces, num_envs: int) -> int:
    """Return the most samples that a batch may have, having seen that an episode ends in time."""
    if not config.whole_episodes:
        return config.batch_size

    def check_size(size: int) -> None:
        config.amended(batch_size=size).check_size(spaces.observation_size, spaces.family.width)

    longest = MAX_BATCH if isinstance(example, VectorEnv) else horizon(example)
    worst = config.batch_size + num_envs * longest
    limit = largest_batch(check_size, config.batch_size, worst)
    if limit < worst:
        seed = derive_seed(config.seed, "rehearsal")
        require_episode_ends(engine_for(example, spaces), seed, num_envs, limit)
    return limit
