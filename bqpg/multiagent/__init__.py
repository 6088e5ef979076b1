"""Multi-agent TRPO by consensus (Li and He, 2024), with central and independent baselines."""

from bqpg.multiagent.config import MultiAgentConfig

__all__ = ["MultiAgentConfig"]
