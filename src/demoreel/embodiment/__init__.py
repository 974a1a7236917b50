"""Find out what a dataset's numbers mean, and convert them. See docs/actions.md."""
