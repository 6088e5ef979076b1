"""Optimisers for any torch module. docs/optimisers.md shows how to use them."""

from bqpg.optim.natural import NaturalAdagrad, NaturalAdam, NaturalAMSGrad, NaturalGradient
from bqpg.optim.newton import Newton
from bqpg.optim.synchronised import SynchronisedAdam, SynchronisedRMSProp

__all__ = [
    "NaturalAMSGrad",
    "NaturalAdagrad",
    "NaturalAdam",
    "NaturalGradient",
    "Newton",
    "SynchronisedAdam",
    "SynchronisedRMSProp",
]
