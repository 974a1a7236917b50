"""The episode model that every format is read into and written from. NumPy only."""
