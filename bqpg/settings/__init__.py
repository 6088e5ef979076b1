"""Frozen settings that declare their own flags, limits and help. Internal; imports no torch."""

from bqpg.settings.base import Settings
from bqpg.settings.fields import setting
from bqpg.settings.run import RunSettings

__all__ = ["RunSettings", "Settings", "setting"]
