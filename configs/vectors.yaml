# A study of (sample, feature) data. Only corpus.kind, corpus.source and output are required.
corpus:
  kind: vectors
  source: sample       # synthetic Student t; or .npy files, a Zarr store, multichannel recordings
  variable: null       # which array of a Zarr store, when it holds several
  unreadable: stop     # stop | skip
patches:
  samples: null        # most rows per item; default is every row
methods: [pca, rg]     # also zca, ica, ica+rg, lp, dn, rbig
ica:
  algorithm: fastica   # fastica | infomax | jade | radical
fit: global            # global: one model for all items; item: one for each
seed: 0
output: results/vectors.zarr
