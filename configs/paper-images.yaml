# Lyu and Simoncelli's experiment on images: one fit to each central 1024×1024 of a van Hateren image.
# Name your folder with --set corpus.source=FOLDER, or use pipelines/reproduce_paper.py.
corpus:
  kind: images
  source: data/vanhateren
  crop: 1024
patches:
  sizes: [3, 7, 15]
pairs: null
methods: [pca, ica, rg]
fit: item
output: results/paper-images.zarr
