# Neighbours in a steerable pyramid, across space, orientation and scale (Lyu and Simoncelli 2009).
# Name your folder with --set corpus.source=FOLDER.
corpus:
  kind: images
  source: sample
  crop: 512
filter:
  kind: steerable
  scales: 3
  orientations: 4
patches:
  sizes: [3]
  bands: family        # each window, with its centre in the other orientations and the next coarser scale
pairs:
  lags: [1, 2, 4]
  across: true
  samples: 50000
methods: [pca, rg]
fit: item
output: results/pyramid.zarr
