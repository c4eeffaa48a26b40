# A study of sounds. Only corpus.kind, corpus.source and output are required; the rest are defaults.
corpus:
  kind: sounds
  source: sample       # synthetic noise under a slow envelope; or a file, folder, glob, list or URL
  unreadable: stop     # stop | skip
  limit: null          # study only this many clips, drawn by the seed
  flat: exclude        # exclude | keep: digital silence
  normalize: none      # none | rms: scale each filtered clip to unit RMS
  rate: null           # Hz; default is the files' commonest rate
  segment: null        # seconds; cuts long recordings into items
filter:
  kind: gammatone      # gammatone | none
  frequency: 3078      # Hz
patches: null          # for windows of consecutive samples: {sizes: [3, 7]}
pairs:
  lags: null           # samples; default is 22 lags at which the carrier is uncorrelated
  samples: 1000000     # most pairs behind one estimate
  neighbors: 3
methods: [pca, ica, rg]  # also zca, ica+rg, lp, dn, rbig
fit: item              # item: one model per clip; global: one for the corpus
seed: 0
cluster:
  workers: null        # default: the cores, as far as memory allows
output: results/sounds.zarr
