"""Render episodes as video files, plots and a gallery page."""
