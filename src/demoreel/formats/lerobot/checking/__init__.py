"""The parts of checking and salvaging a LeRobot dataset."""
