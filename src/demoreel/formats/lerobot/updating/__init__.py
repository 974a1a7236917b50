"""Changing a LeRobot dataset in place."""
