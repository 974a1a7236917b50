"""Finding out what a dataset's numbers mean, and converting them. See docs/actions.md."""
