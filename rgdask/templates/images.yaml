# A study of images. Only corpus.kind, corpus.source and output are required; the rest are defaults.
corpus:
  kind: images
  source: sample       # six photographs; or a file, folder, glob, list of those, Zarr store or URL
  unreadable: stop     # stop | skip
  limit: null          # study only this many images, drawn by the seed
  flat: exclude        # exclude | keep: clipped sky, letterbox bars
  normalize: none      # none | rms: scale each filtered image to unit RMS
  crop: null           # side of the central square
  log: true            # log intensity
  floor: 0.01          # darkest value before the log, as a share of the image's mean
filter:
  kind: annulus        # annulus | none
  band: [0.25, 1.0]    # half-power edges, in units of pi radians per pixel
  edge: 1.0            # width of each edge in octaves; 0 is a hard edge
patches:               # null turns the patch study off
  sizes: [3, 7, 15]
  samples: null        # most patches per image; default is every patch
pairs:                 # null turns the pair study off
  lags: [1, 2, 4, 8, 16, 32]
  samples: 1000000     # most pairs behind one estimate
  neighbors: 3
methods: [pca, ica, rg]  # also zca, ica+rg, lp, dn, rbig
fit: global            # global: one model for the corpus; item: one per image
seed: 0
cluster:
  workers: null        # default: the cores, as far as memory allows
output: results/images.zarr
