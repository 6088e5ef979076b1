"""The limits on a batch and on a policy, which hold for a lone agent and for each of a team."""

from itertools import pairwise
from typing import Any

from bqpg.errors import require

MAX_PARAMETERS = 20_000_000
MAX_GP_SAMPLES = 1_000_000  # each is a float64 row of the GP's root
MAX_BLOCK = 1_000_000_000  # numbers in one array with a row for each sample or parameter
MAX_HISTORY = 100_000_000  # numbers in the observations that the critic and the prior replay


def check_batch(config: Any) -> None:
    """Refuse a batch that is too small for its environments or its GP, or too large for the GP."""
    size = config.batch_size
    if config.pg_estimator == "BQ":
        require(
            config.svd_low_rank <= size,
            f"--svd_low_rank must be at most --batch_size, {size}; got {config.svd_low_rank}.",
        )
        require(
            size <= MAX_GP_SAMPLES,
            f"with --pg_estimator BQ, --batch_size must be at most {MAX_GP_SAMPLES:,}.",
        )
    require(
        config.num_envs <= size,
        f"--num_envs must be at most --batch_size, {size}; got {config.num_envs}.",
    )


def check_policy(
    config: Any, inputs: int, outputs: int, oversampling: int = 2, gates: int = 0
) -> int:
    """Refuse a policy that would exhaust memory, and return its activations for one sample.

    `oversampling` is that of BQ's randomized SVD. `gates` counts those of a recurrent first layer.
    """
    sizes = (inputs, *config.hidden_sizes, outputs)
    parameters = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))
    if gates:
        parameters += ((gates - 1) * (inputs + 1) + gates * (sizes[1] + 1)) * sizes[1]
    require(
        parameters <= MAX_PARAMETERS,
        f"--hidden_sizes {list(config.hidden_sizes)} makes a policy of at least {parameters:,} "
        f"parameters; the limit is {MAX_PARAMETERS:,}.",
    )
    activations = sum(sizes) + 8 * gates * sizes[1]  # about what a cell's graph keeps
    rank = config.svd_low_rank + oversampling if config.pg_estimator == "BQ" else 0
    check_block("--batch_size times the policy's layer sizes", config.batch_size * activations)
    check_block("--batch_size times --svd_low_rank", config.batch_size * rank)
    check_block("--svd_low_rank times the policy's parameters", rank * parameters)
    return activations


def history_samples(wanted: int, observation_size: int) -> int:
    """Return the most samples that a history may hold."""
    return min(wanted, MAX_HISTORY // observation_size)


def check_block(name: str, numbers: int) -> None:
    """Refuse an array of more than MAX_BLOCK numbers. `name` says what its size comes from."""
    require(numbers <= MAX_BLOCK, f"{name} is {numbers:,}; the limit is {MAX_BLOCK:,}.")
