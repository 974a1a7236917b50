"""What a format supplies, and what the formats share. It is internal."""
