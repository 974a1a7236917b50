"""Convert rotations, read URDF files and compute forward kinematics, with NumPy alone."""
