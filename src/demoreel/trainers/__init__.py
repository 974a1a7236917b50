"""What each trainer needs of a dataset, stated once for `prepare` and for `check --for`."""
