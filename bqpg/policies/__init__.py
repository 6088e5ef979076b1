"""Policies: a network's outputs as the parameters of an action distribution."""
