"""Serve a local web page for looking through a dataset and marking what to keep."""
