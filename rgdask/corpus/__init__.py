"""From files to a Zarr corpus, and from a corpus to filtered blocks."""
