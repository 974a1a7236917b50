"""PyTorch datasets that stand in for those of other projects. Needs the torch extra."""

from demoreel.torch.robomimic import RobomimicDataset

__all__ = ["RobomimicDataset"]
