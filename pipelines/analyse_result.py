"""Later analysis of a stored result, with xarray alone: which items does RG help most?"""

from argparse import ArgumentParser

import xarray as xr

parser = ArgumentParser(description=__doc__)
parser.add_argument("result", help="a result with a patch study of pca and rg")
patches = xr.open_zarr(parser.parse_args().result, group="patches")

removed = patches["delta_i"].isel(patch_size=-1)
gain = (removed.sel(transform="rg", drop=True) - removed.sel(transform="pca", drop=True)).rename("gain")
table = gain.to_dataframe()[["group", "rms", "gain"]].sort_values("gain", ascending=False)
print(f"RG's gain over PCA at size {int(removed['patch_size'])}, in {removed.attrs['units']}")
print(table.head(10).round(3).to_string())
print(f"mean over {table['gain'].count()} items: {table['gain'].mean():.3f}")
