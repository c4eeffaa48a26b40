# Filters learnt from raw sound (Lewicki 2002).
# Name your folder with --set corpus.source=FOLDER.
corpus:
  kind: sounds
  source: sample
  rate: 16000
  normalize: rms
filter:
  kind: none
patches:
  sizes: [128]         # 8 ms
  samples: 40000
pairs: null
methods: [pca, ica, rg]
fit: global
output: results/sound-bases.zarr
