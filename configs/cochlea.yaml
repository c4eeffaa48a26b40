# Dependence between cochlear channels (Schwartz and Simoncelli 2001).
# Name your folder with --set corpus.source=FOLDER.
corpus:
  kind: sounds
  source: sample
filter:
  frequency: {low: 200, high: 8000, count: 12}   # evenly spaced in ERB
pairs:
  across: true
  samples: 30000
methods: [pca, rg]
output: results/cochlea.zarr
