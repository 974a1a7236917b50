"""Read and write the sidecar, which stores what a dataset's own format has no place for."""
