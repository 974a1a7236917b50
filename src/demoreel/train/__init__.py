"""Windows, mixtures, statistics and the loader. NumPy only, until tensors are asked for."""
