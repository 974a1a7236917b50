"""Showing datasets and writes to people."""
