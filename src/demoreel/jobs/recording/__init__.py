"""Sync each saved episode in the form that its format stores, so that closing only copies."""
