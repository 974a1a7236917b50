"""Read and write the Zarr replay buffers of Diffusion Policy, UMI and unified-world-model."""
