"""The earlier name of `conventions`."""

from demoreel.formats.hdf5.conventions import OWN_LAYOUT

__all__ = ["OWN_LAYOUT"]
