# A study of (sample, feature) data. Only corpus.kind, corpus.source and output are required.
corpus:
  kind: vectors
  source: sample       # synthetic Student t; or .npy, Zarr, CSV, Parquet, HDF5, NetCDF, EDF, recordings
  variable: null       # which array of a store or file, when it holds several
  columns: null        # those to study, by name or position; default is all that hold numbers
  missing: null        # values that mark missing data, such as [-200]; [] says that none does
  unreadable: stop     # stop | skip
patches:
  samples: auto        # auto and all take every row | the most rows per item
methods: [pca, rg]     # also zca, ica, ica+rg, lp, dn, rbig, mixture
ica:
  algorithm: fastica   # fastica | adaptive | infomax | jade | radical
fit: global            # global: one model for all items; item: one for each
seed: 0
output: results/vectors.zarr
