"""A preset's values for a task do not depend on how its id is written."""

import pytest

from bqpg import Config
from bqpg.evolution import ESConfig
from bqpg.multiagent import MultiAgentConfig


@pytest.mark.parametrize(
    ("kind", "spelling", "name", "value"),
    [
        (Config, "gymnasium:Hopper-v5", "svd_low_rank", 45),
        (Config, " hopper-V4 ", "svd_low_rank", 45),
        (Config, "Hopper-velocity-v0", "svd_low_rank", 45),
        (ESConfig, "bqpg.evolution.tasks:bqpg/PaperPointWall-v0", "lr", 0.1),
        (ESConfig, "bqpg/paperpointwall-v0", "lr", 0.1),
        (MultiAgentConfig, "bqpg/paper_navigation", "max_kl", 0.003),
        (MultiAgentConfig, "bqpg/paper_navigation-v0", "max_kl", 0.003),
        (MultiAgentConfig, "bqpg.multiagent.navigation:bqpg/navigation_v0", "max_kl", 0.003),
    ],
)
def test_every_spelling_gets_the_tasks_values_and_a_namesake_does_not(kind, spelling, name, value):
    update = {"pg_algorithm": "TRPO"} if kind is Config else {}
    module, colon, task = spelling.strip().rpartition(":")
    assert getattr(kind(preset="paper", env_name=spelling, **update), name) == value
    namesake = kind(preset="paper", env_name=f"{module}{colon}mine/{task}", **update)
    assert getattr(namesake, name) != value
