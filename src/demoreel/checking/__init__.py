"""Find corruption and oddities in a dataset of any format."""
