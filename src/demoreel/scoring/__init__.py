"""Measure the quality of demonstrations, as docs/scoring.md describes."""
