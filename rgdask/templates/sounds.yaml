# A study of sounds. Only corpus.kind, corpus.source and output are required; the rest are defaults.
corpus:
  kind: sounds
  source: sample       # synthetic noise under a slow envelope; or a file, folder, glob, list or URL
  unreadable: stop     # stop | skip
  limit: null          # study only this many clips, drawn by the seed
  channels: mix        # mix | each: an item for each channel | together: channels as bands
  metadata: null       # a CSV whose column `file` names the clips; group_by chooses among its columns
  unit: null           # the column of corpus.metadata that is independent, such as a speaker; by default the file
  surrogate: none      # none | phases: Gaussian noise of the same spectrum, as a null
  flat: exclude        # exclude | keep: digital silence
  normalize: none      # none | rms: scale each filtered clip to unit RMS
  rate: null           # Hz; default is the files' commonest rate
  segment: null        # seconds; cuts long recordings into items
filter:
  kind: gammatone      # gammatone | none
  frequency: 3078      # Hz; for a bank a list, or {low: 100, high: 12000, count: 32}
patches: null          # for windows of consecutive samples: {sizes: [3, 7]}
pairs:
  lags: null           # samples; default is 22 lags at which the carrier is uncorrelated
  across: false        # also pair every two bands
  samples: auto        # auto: as many as the precision needs | all | the most pairs per estimate
  neighbors: 3
methods: [pca, ica, rg]  # also zca, ica+rg, lp, dn, rbig, mixture
fit: item              # one model for each item, for each group, or for the corpus (global)
seed: 0
cluster:
  workers: null        # default: the cores, as far as memory allows
output: results/sounds.zarr
