"""Finding damage and oddities in a dataset of any format."""
