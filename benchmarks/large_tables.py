"""A table of 2 GB in each format, studied by workers of 1 GB. Needs the extras hdf5 and parquet, and 6 GB of disk.

python benchmarks/large_tables.py [parquet] [hdf5] [netcdf]
"""

import tempfile
from functools import partial

import h5py
import harness
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS, COLUMNS = 8_000_000, 32


def write_parquet(path, values):
    """One row group, as the worst case."""
    pq.write_table(pa.table({f"c{at}": column for at, column in enumerate(values.T)}), path, row_group_size=ROWS)


def write_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["x"] = values


def write_netcdf(path, values):
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as root:
        root.createDimension("time", ROWS)
        root.createDimension("channel", COLUMNS)
        root.createVariable("x", "f8", ("time", "channel"))[:] = values


def study(name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/{name}", np.random.default_rng(0).laplace(size=(ROWS, COLUMNS)))
        run = harness.run(folder, "large", f"{folder}/{name}", "vectors", cluster={"memory_limit": "1GB"})
        assert run.result["patches"]["n_usable"].values.item() == ROWS
        print(run)


if __name__ == "__main__":
    harness.main(
        {
            "parquet": partial(study, "x.parquet", write_parquet),
            "hdf5": partial(study, "x.h5", write_hdf5),
            "netcdf": partial(study, "x.nc", write_netcdf),
        }
    )
