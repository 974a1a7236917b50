"""Measuring the quality of demonstrations. See docs/scoring.md."""
