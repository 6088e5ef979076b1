"""The Python entry points. Each imports the heavy machinery only when called."""

from __future__ import annotations  # so that inspect.signature needs no name that is imported late

import dataclasses
from os import PathLike, fsdecode
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bqpg.core.calls import checked_call
from bqpg.errors import require
from bqpg.settings import RunSettings
from bqpg.settings.evaluation import EvaluationSettings

if TYPE_CHECKING:
    from bqpg.pg.posterior import RunPosterior
    from bqpg.runs.learner import Agent
    from bqpg.runs.loop import Result
    from bqpg.runs.steering import Callback


@checked_call
def train(config: RunSettings, *, callback: Callback | None = None, **parts: Any) -> Result:
    """Train in a new run folder. The result has its `path`, and the final metrics as `summary`.

    `callback(event)` is called after each iteration. The event has `iteration`, `metrics` (add to
    it to log), `agent` (the policy so far) and `stop()`. If the callback raises, the iteration is
    logged and a checkpoint is saved before the error reaches you.

    With a `Config`, these optional parts replace what it would build. An `ESConfig` or a
    `MultiAgentConfig` takes only `env`, the latter as a PettingZoo ParallelEnv.

    env            () -> a new gymnasium Env or VectorEnv; for video it also gets render_mode=
    policy         (observation_size, output_size) -> nn.Module that gives means or logits
    estimator      an instance of bqpg.estimators.Estimator
    state_kernel   a GPyTorch kernel on the GP's state features
    critic, prior, uapg, fisher_kernel
                   an instance of Critic, Prior or FisherKernel, from bqpg.estimators, or of
                   bqpg.updates.UAPGRule. A prior turns on LearnedBQ, and a uapg rule is used
                   with or without UAPG=True
    """
    require(
        isinstance(config, RunSettings),
        "config must be a bqpg.Config(...), an ESConfig(...) or a MultiAgentConfig(...); "
        f"got {config!r:.80}.",
    )
    from bqpg.runs import driver

    return driver.start(config, parts, callback)


@checked_call
def resume(
    run_dir: str | PathLike[str],
    *,
    iterations: int | None = None,
    total_steps: int | None = None,
    callback: Callback | None = None,
    **parts: Any,
) -> Result:
    """Continue a run to the given total, or to its planned one. Pass the parts it began with.

    The other settings that `--resume` may change, such as `stop_at_return`, are keywords too. A
    missing or an extra part is refused, and one with another name than before earns a warning. A
    part that is None counts as none. A checkpoint holds no callback, so pass that again too.
    """
    from bqpg.runs import driver
    from bqpg.runs.folder import RunFolder

    path = _folder(run_dir)
    length = {"iterations": iterations, "total_steps": total_steps}
    changes = {name: value for name, value in length.items() if value is not None}
    for field in dataclasses.fields(RunFolder.open(path).settings()):
        if field.metadata["resumable"] and field.name in parts:
            changes[field.name] = parts.pop(field.name)
    return driver.resume(path, changes, parts, callback=callback)


@checked_call
def evaluate(
    run_dir: str | PathLike[str],
    episodes: int = 10,
    *,
    deterministic: bool = True,
    seed: int | None = None,
    video: bool = False,
    best: bool = False,
    **parts: Any,
) -> dict[str, Any]:
    """Return what `bqpg evaluate --json` prints. Pass the `env` and `policy` parts, if any."""
    from bqpg.runs.evaluation import evaluate_run

    how = EvaluationSettings(
        episodes=episodes, deterministic=deterministic, seed=seed, video=video, best=best
    )
    return evaluate_run(_folder(run_dir), how, parts)


@checked_call
def load_policy(run_dir: str | PathLike[str], *, best: bool = False, **parts: Any) -> Agent:
    """Return a run's latest policy, as a callable from raw observation to action.

    It also has Stable-Baselines3's `predict`, and `module()`, which gives a plain nn.Module.
    With `best`, return the one that was best in evaluation (`eval_every`). Pass the `env` and
    `policy` parts again if the run had them.
    """
    from bqpg.runs.evaluation import restore_run

    env, agent = restore_run(_folder(run_dir), parts, EvaluationSettings(best=best).best)
    env.close()
    return agent


@checked_call
def load_posterior(run_dir: str | PathLike[str], **parts: Any) -> RunPosterior:
    """Return a BQ run's posterior, with `advantage(observations, actions)` and `spectrum(rank)`.

    Pass the parts that the run began with. A checkpoint does not hold the batch that the GP saw, so
    this collects the one that the run would have collected next. Monte Carlo runs and recurrent
    policies have no posterior to load.

    The advantage has the exact Fisher kernel's posterior, whichever form the run used. Its variance
    gives the prior's variance to all but the precision's top 96 directions, so it errs on the high
    side. It covers the prior network's error only as far as c₂ has learned it, and none of the
    critic's bias.
    """
    from bqpg.pg import posterior

    return posterior.load_posterior(_folder(run_dir), parts)


def _folder(run_dir: Any) -> Path:
    require(
        isinstance(run_dir, str | PathLike),
        "run_dir must be the path of a run folder, such as the `path` of what bqpg.train returns; "
        f"got {run_dir!r:.80}.",
    )
    return Path(fsdecode(run_dir)).expanduser()
