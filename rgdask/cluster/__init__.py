"""Running graphs of checkpointed tasks on a Dask cluster."""
