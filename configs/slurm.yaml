# Under Slurm. The source, the output and your home must be on a disk that the nodes share.
corpus:
  kind: images
  source: sample
cluster:
  jobqueue:
    kind: slurm
    jobs: 8            # at a time; one that ends is replaced
    # The rest goes to dask-jobqueue's SLURMCluster: add queue, account, interface, log_directory as your site needs.
    cores: 4           # per job; each gets a worker
    memory: 8GB        # per job
    walltime: "02:00:00"  # per job, not for the run
output: results/slurm.zarr
