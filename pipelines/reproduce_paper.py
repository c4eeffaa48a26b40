"""Run the experiments of Lyu and Simoncelli (2008) on your own folders, and print what bears on each claim."""

from argparse import ArgumentParser
from pathlib import Path

import rgdask

CONFIGS = Path(__file__).parents[1] / "configs"

parser = ArgumentParser(description=__doc__)
parser.add_argument("--images", help="a folder of images")
parser.add_argument("--sounds", help="a folder of recordings")
parser.add_argument("--out", default="results", type=Path, help="the folder for results and reports")
parser.add_argument("--set", action="append", default=[], metavar="KEY.PATH=VALUE")
arguments = parser.parse_args()
if not (arguments.images or arguments.sounds):
    parser.error("give --images, --sounds or both")


def run(config, source, name, *changes):
    output = arguments.out / f"{name}.zarr"
    changes = [f"corpus.source={source}", f"corpus.store={arguments.out / config}.corpus.zarr", *changes]
    try:
        result = rgdask.run_study(CONFIGS / f"{config}.yaml", [*changes, f"output={output}", *arguments.set])
    except rgdask.InputError as error:
        parser.error(str(error))
    print(f"\nReport: {output.with_suffix('.html')}")
    return result


if arguments.images:
    for intensity in ("log", "linear"):
        result = run("paper-images", arguments.images, f"paper-images-{intensity}", f"corpus.log={intensity == 'log'}")
        removed = result["patches"]["delta_i"]
        gain = (removed - removed.sel(transform="pca")).sel(transform=["ica", "rg"])
        print(f"Gain over PCA in bits per pixel, {intensity} intensity")
        print(gain.to_series().unstack(["patch_size", "transform"]).round(3).to_string())

if arguments.sounds:
    left = run("paper-sounds", arguments.sounds, "paper-sounds")["pairs"]["mi"].swap_dims(lag="lag_ms")
    table = (left.mean("item") / left.sel(transform="raw").mean("item")).to_pandas().drop(columns="raw")
    table["clips where RG adds MI"] = (left.sel(transform="rg") > left.sel(transform="raw") + 0.01).sum("item")
    print("Mean MI left, as a share of raw")
    print(table.round(3).to_string())
