"""Every read and write of a Zarr store, and of the work that is kept beside one."""
