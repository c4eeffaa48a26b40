"""Every method on the van Hateren images: its gain over PCA, and its time. Needs RGDASK_DATA.

python benchmarks/methods.py [gains] [times]
"""

import tempfile
from functools import partial

import harness
from harness import data, timed
from speed import every_patch, filtered, fitted
from threadpoolctl import threadpool_limits

import rgdask
from rgdask.measures.delta_i import Histograms
from rgdask.methods import METHODS

QUICK = {name: method for name, method in METHODS.ours.items() if name != "mixture"}  # which has its own benchmark


def gains():
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "patches": {"sizes": [3, 7], "samples": 300_000},
            "pairs": None,
            "methods": list(QUICK),
            "fit": "item",
        }
        run = harness.run(folder, "out", data() / "vanhateren", corpus={"crop": 1024}, **settings)
        result = rgdask.open_result(f"{folder}/out.zarr")
        summary, removed = result["summary/patches"].to_dataset().isel(group=0), result["patches"]["delta_i"]
        print(run)
        for name in ("gain", "gain_interval"):
            print(name, summary[name].to_pandas().round(3).to_string(), sep="\n")
        lead = removed.drop_sel(transform="rg").max("transform") - removed.sel(transform="rg")
        print("the best other method's lead over rg", lead.to_pandas().round(3).to_string(), sep="\n")
        behind = removed.sel(transform="rg") - removed.sel(transform="dn")
        print(f"dn is behind rg by {float(behind.mean()):.4f} on average, and {float(behind.max()):.4f} at most")


def times():
    windows = every_patch(filtered(min(data().glob("vanhateren/*.iml"))), 7)
    for name, method in QUICK.items():
        fit, models = timed(partial(fitted, windows, method()), 2)
        measure, _ = timed(partial(Histograms.empty(models).count, windows, models), 2)
        print(f"{name}: fit {fit:.2f} s, measure {measure:.2f} s, on one core for the 7×7 patches of one 1024² image")


if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main({"gains": gains, "times": times})
