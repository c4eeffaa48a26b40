"""A study of your own on the lazy API: how does RG's gain over PCA change with spatial frequency?"""

from argparse import ArgumentParser

import rgdask

parser = ArgumentParser(description=__doc__)
parser.add_argument("corpus", help="a corpus from `rgdask ingest`, or your own Zarr store or .npy stack of images")
corpus = rgdask.open_corpus(parser.parse_args().corpus)

for band in [(0.125, 0.5), (0.25, 1.0)]:
    patches = rgdask.patchify(rgdask.bandpass(corpus, band=band), size=3)  # nothing is computed yet
    pca, rg = rgdask.Whitening().fit(patches), rgdask.RadialGaussianization().fit(patches)
    gain = rgdask.delta_i(rg, patches) - rgdask.delta_i(pca, patches)
    print(f"band {band}: RG removes {gain:.3f} bits per pixel more than PCA, all images pooled")
