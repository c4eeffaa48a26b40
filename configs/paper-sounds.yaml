# Lyu and Simoncelli's experiment on sounds: one fit to each clip, at lags from 0.1 to 3.5 ms.
# Name your folder with --set corpus.source=FOLDER, or use pipelines/reproduce_paper.py.
corpus:
  kind: sounds
  source: data/sounds
filter:
  frequency: 3078
methods: [pca, ica, rg]
fit: item
output: results/paper-sounds.zarr
