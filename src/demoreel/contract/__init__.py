"""Define what a format supplies, and what the formats share. This package is internal."""
