"""The former place of `judge_fit`."""

from demoreel.trainers.adapting import judge_fit

__all__ = ["judge_fit"]
