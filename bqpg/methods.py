"""The kinds of run that bqpg trains. Each part is named, not imported, until it is needed."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from bqpg.errors import require


@dataclass(frozen=True)
class Method:
    command: str
    settings: str  # a subclass of bqpg.settings.RunSettings
    learner: str  # (settings, **parts) -> Learner
    restore: str  # (settings, learner's state, render_mode, **parts) -> (environment, Agent)


METHODS = {
    "pg": Method("bqpg", "bqpg.config:Config", "bqpg.trainer:Trainer", "bqpg.agent:restore"),
    "es": Method(
        "bqpg es",
        "bqpg.evolution.config:ESConfig",
        "bqpg.evolution.learner:EvolutionLearner",
        "bqpg.evolution.learner:restore",
    ),
    "multiagent": Method(
        "bqpg multiagent",
        "bqpg.multiagent.config:MultiAgentConfig",
        "bqpg.multiagent.learner:TeamLearner",
        "bqpg.multiagent.learner:restore",
    ),
}


def load(method: str, part: str) -> Any:
    """Import a method's "settings", "learner" or "restore"."""
    require(method in METHODS, f"unknown method {method}; this bqpg has {', '.join(METHODS)}.")
    return pkgutil.resolve_name(getattr(METHODS[method], part))
