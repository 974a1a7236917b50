"""Compare two datasets, whatever their formats. See docs/comparing.md."""
