"""Read every version of LeRobot's layout."""
