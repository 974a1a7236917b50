"""Reading LeRobot v3.0, v2.1 and v2.0."""
