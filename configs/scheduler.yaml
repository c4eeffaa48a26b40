# On a scheduler that is running already. Certificates come from Dask's own configuration, and S3
# credentials from each process's environment: see docs/scale.md.
corpus:
  kind: images
  source: s3://my-bucket/photographs
cluster:
  address: tls://scheduler.example.org:8786
output: s3://my-bucket/results/photographs.zarr
