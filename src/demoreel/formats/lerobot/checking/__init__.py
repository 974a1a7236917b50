"""Check a LeRobot dataset's tables, videos and statistics, and salvage an unclosed table."""
