"""Files: reading sources, the index cache, and staging an output."""
