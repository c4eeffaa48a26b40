# Colour patches without their means (Eichhorn, Sinz and Bethge 2009).
# Name your folder with --set corpus.source=FOLDER. All its images must be in colour.
corpus:
  kind: images
  source: data/photos
  channels: together
  linear: true    # the log is of light, as in the paper. The log of sRGB's codes magnifies their rounding near black
filter:
  kind: dc
patches:
  sizes: [7]
  bands: together
  samples: 100000
pairs: null
methods: [pca, zca, ica, rg]
output: results/colour.zarr
