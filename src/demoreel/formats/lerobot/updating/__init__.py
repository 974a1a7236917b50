"""Change a LeRobot dataset in place."""
