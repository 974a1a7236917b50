"""Read episodes that a program hands over as arrays, with no files of their own."""
