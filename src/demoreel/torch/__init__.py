"""PyTorch datasets that stand in for those of other projects. Needs `demoreel[torch]`."""

from demoreel.torch.robomimic import RobomimicDataset

__all__ = ["RobomimicDataset"]
