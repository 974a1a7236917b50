"""These PyTorch datasets stand in for those of other projects. They need the torch extra."""

from demoreel.torch.openpi import OpenPIDataset
from demoreel.torch.openvla import OpenVLADataset
from demoreel.torch.robomimic import RobomimicDataset

__all__ = ["OpenPIDataset", "OpenVLADataset", "RobomimicDataset"]
