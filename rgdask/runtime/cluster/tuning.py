"""Dask's configuration in the processes that we start, and in this one. A user's own cluster keeps its own."""

WORKERS = {
    # Tasks keep nothing in Dask's memory, so a worker that paused to spill would never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Dask's own setting has glibc map every large array afresh, which costs a quarter of the run.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # Dask keeps the last 1,000 messages of every connection for debugging, and with them the jobs that they carried.
    "distributed.admin.low-level-log-length": 1,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.http.routes": [],  # HTTP has no certificate to keep other users out
}
SMALL_WORKER_BYTES = 10**9
SMALL_WORKERS = {  # which cannot spare the 100 MB of freed arrays that the others keep
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**23,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**22,
}
SCHEDULER = {
    "distributed.scheduler.http.routes": [],
    # A job that is sent early may wait behind a long one, and shares the blame if that one kills the worker.
    "distributed.scheduler.worker-saturation": 1.0,
}
