"""Decode, encode and mux JPEG, PNG and video, for any dataset format."""
