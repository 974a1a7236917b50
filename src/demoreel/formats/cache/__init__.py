"""A copy of a dataset for training: Arrow IPC files, read through memory maps."""
