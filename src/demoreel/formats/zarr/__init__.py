"""Zarr replay buffers: Diffusion Policy, UMI and unified-world-model."""
