"""Readers of tables, whose rows are the vectors. `columns.py` has what they all share."""

from functools import partial

from rgdask.corpus.axes import Axes
from rgdask.corpus.readers.base import Reader
from rgdask.corpus.readers.tables import arrays, delimited, edf, parquet


def readers(axes: Axes, dims: list[str] | None = None) -> dict[str, Reader]:
    """Return the reader of each suffix. `dims` names the axes of arrays that have no names."""
    of_arrays = Reader(
        partial(arrays.probe, axes, dims), partial(arrays.read, axes, dims), partial(arrays.scan, axes, dims)
    )
    return {
        **dict.fromkeys([".csv", ".tsv"], Reader(delimited.probe, delimited.read, delimited.scan)),
        ".parquet": Reader(parquet.probe, parquet.read, parquet.scan),
        **dict.fromkeys([".edf", ".bdf"], Reader(edf.probe, edf.read)),
        **dict.fromkeys([".npz", ".h5", ".hdf5", ".nc", ".nc4"], of_arrays),
    }
