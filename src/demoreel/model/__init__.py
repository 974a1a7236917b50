"""Define the episode model that every format is read into and written from, on NumPy alone."""
