"""HDF5 and NPY."""
