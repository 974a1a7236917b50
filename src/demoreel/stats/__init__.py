"""Compute exact statistics in bounded memory."""
