"""Store a copy of a dataset for training, as Arrow IPC files that are read through memory maps."""
