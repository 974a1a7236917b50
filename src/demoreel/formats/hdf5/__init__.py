"""Read and write HDF5: ALOHA, robomimic, their relatives and labs' own layouts."""
