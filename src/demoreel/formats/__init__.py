"""One package per format, and the registry that imports them on use."""
