"""Rotations, poses, URDF files and forward kinematics, with NumPy alone."""
