# A study of images. Only corpus.kind, corpus.source and output are required; the rest are defaults.
corpus:
  kind: images
  source: sample       # six photographs; or a file, folder, glob, list of those, Zarr store or URL
  unreadable: stop     # stop | skip
  limit: null          # study only this many images, drawn by the seed
  channels: mix        # mix: luminance | each: an item for each colour | together: colours as bands
  metadata: null       # a CSV whose column `file` names the images; group_by chooses among its columns
  unit: null           # the metadata's column of what is independent, such as a subject; by default the file
  test: null           # a share of the units, or a list of groups, to keep out of the fit
  surrogate: none      # none | phases: Gaussian noise of the same spectrum, as a null
  flat: exclude        # exclude | keep: clipped sky, letterbox bars
  normalize: none      # none | rms: scale each filtered image to unit RMS
  crop: null           # side of the central square
  linear: false        # undo sRGB's curve first
  log: true            # log intensity
  floor: 0.01          # darkest value before the log, as a share of the image's mean
filter:
  kind: annulus        # annulus | steerable | dc | none
  band: [0.25, 1.0]    # half-power edges, in units of pi radians per pixel
  edge: 1.0            # width of each edge in octaves; 0 is a hard edge
patches:               # null turns the patch study off
  sizes: [3, 7, 15]
  samples: auto        # auto: as many as the precision needs | all | the most patches per image
  bands: each          # each | together | family
pairs:                 # null turns the pair study off
  lags: [1, 2, 4, 8, 16, 32]
  direction: row       # row | column | diagonal
  across: false        # also pair every two bands
  samples: auto        # auto: as many as the precision needs | all | the most pairs per estimate
  neighbors: 3
methods: [pca, ica, rg]  # also zca, ica+rg, lp, dn, rbig, mixture
fit: global            # one model for the corpus (global), for each group, or for each item
seed: 0
cluster:
  workers: null        # default: the cores, as far as memory allows
output: results/images.zarr
