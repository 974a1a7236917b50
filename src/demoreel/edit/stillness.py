"""These names have moved to `demoreel.edit.idle`."""

from demoreel.edit.idle import noise_band, rolling_mean, rolling_range, runs_of

__all__ = ["noise_band", "rolling_mean", "rolling_range", "runs_of"]
