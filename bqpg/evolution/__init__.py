"""Evolution strategies, with a novelty score and the Wasserstein natural gradient."""

from bqpg.evolution.config import ESConfig
from bqpg.evolution.wasserstein import NaturalGradient, wasserstein_natural_gradient

__all__ = ["ESConfig", "NaturalGradient", "wasserstein_natural_gradient"]
