"""JPEG, PNG and video: decoding, encoding and muxing. Knows no dataset format."""
