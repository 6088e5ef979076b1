"""Policy-gradient estimators. Subclass `Estimator` to write your own; see examples/."""

from bqpg.estimators.estimate import Estimate, Estimator, weighted

__all__ = ["Estimate", "Estimator", "weighted"]
