"""Serve training samples. This package needs only NumPy until tensors are asked for."""
