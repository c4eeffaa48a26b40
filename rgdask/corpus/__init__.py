"""From files and arrays to a catalogue of items, and a Zarr corpus that holds the files' values."""
