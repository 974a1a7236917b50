"""Read loose folders: tables, videos and images that a map joins into episodes."""
