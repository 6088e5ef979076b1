"""The settings of the policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bqpg.settings import Settings, setting
from bqpg.settings.readers import Reader

POLICY = Reader("policy")
NETWORK = POLICY.unless("own policy", "your own policy takes the network's place")
FRESH = (lambda c: c.init_from is None), "--init_from brings the policy's weights and σ"
WEIGHTS = NETWORK.only_if(*FRESH)
FEEDFORWARD = WEIGHTS.only_if(lambda c: c.recurrent == "none", "the policy is --recurrent")
GAUSSIAN = POLICY.unless("discrete actions", "the task's actions are discrete").only_if(*FRESH)


@dataclass(frozen=True, init=False)
class PolicySettings(Settings):
    """Read by `bqpg.pg.parts.policy`."""

    hidden_sizes: tuple[int, ...] = setting((64, 64), "tanh layers", NETWORK, ge=1, le=8192)
    recurrent: Literal["none", "GRU", "LSTM"] = setting("none", "add a memory layer", NETWORK)
    init: Literal["uniform", "orthogonal"] = setting("uniform", "initial weights", WEIGHTS)
    max_input_gain: float | None = setting(
        None, "shrink the first layer, if need be, to this RMS norm a unit", FEEDFORWARD, ge=1e-3
    )
    log_std: float = setting(0.0, "initial log standard deviation", GAUSSIAN, ge=-10, le=10)
    max_action_noise: float | None = setting(
        None, "lower it if need be, so that √Σσ² is at most this", GAUSSIAN, ge=1e-3
    )

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """A chosen --log_std is used as it is."""
        return super().implied(given) | ({"max_action_noise": None} if "log_std" in given else {})
