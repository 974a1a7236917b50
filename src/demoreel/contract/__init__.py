"""What a format supplies, and the sidecar that every output carries. Internal."""
