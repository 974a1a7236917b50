"""Read, write and change LeRobot datasets."""
