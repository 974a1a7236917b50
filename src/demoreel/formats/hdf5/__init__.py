"""HDF5: ALOHA, robomimic, their relatives, and labs' own layouts. See docs/hdf5.md."""
