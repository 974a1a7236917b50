"""State what each trainer needs of a dataset, once for both `prepare` and `check --for`."""
