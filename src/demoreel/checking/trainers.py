"""The former place of the trainers' table."""

from demoreel.trainers.registry import TRAINERS, find_trainer

__all__ = ["TRAINERS", "find_trainer"]
