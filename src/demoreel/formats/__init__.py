"""Each format has a package here, and the registry imports them on use."""
