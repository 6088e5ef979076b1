"""Optimisers for any torch module."""
