"""What the user asked for, validated."""

from rgdask.config.load import load_config
from rgdask.config.schema import Config

__all__ = ["Config", "load_config"]
