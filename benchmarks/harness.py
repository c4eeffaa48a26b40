"""Timing calls and whole runs, and the real data that they use."""

import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import xarray as xr


def data():
    if "RGDASK_DATA" not in os.environ:
        sys.exit("Set RGDASK_DATA to a folder that holds vanhateren/*.iml and sounds/*.wav")
    return Path(os.environ["RGDASK_DATA"]).resolve()


def timed(call, repeats=1):
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return min(times), result


@dataclass
class Run:
    seconds: float
    client_bytes: int  # the scheduler is in this process too
    worker_bytes: int
    result: xr.DataTree
    printed: str

    @property
    def stages(self):
        return stages_in(self.result)

    @property
    def core_seconds(self):
        return float(self.stages["core_seconds"].sum())

    def __str__(self):
        projected = self.printed.split("projected: ")[1].splitlines()[0]
        return (
            f"{self.seconds:.1f} s, worker {self.worker_bytes / 1e6:.0f} MB, client {self.client_bytes / 1e6:.0f} MB, "
            f"{self.core_seconds / 3600:.2g} core-hours (projected: {projected})"
        )


def stages_in(result):
    """Return the record of the run. That of a sweep's last point covers the points before it."""
    return result["run"] if "run" in result.children else result[f"points/{len(result['points'].children) - 1}/run"]


def run(folder, name, source, kind="images", workers=2, environment=(), **settings):
    """A whole `rgdask run`, from its start to its exit, watched from outside."""
    config = {"corpus": {"kind": kind, "source": str(source)} | settings.pop("corpus", {})}
    config |= {"cluster": {"workers": workers} | settings.pop("cluster", {}), "output": f"{folder}/{name}.zarr"}
    Path(folder, f"{name}.yaml").write_text(json.dumps(config | settings))
    command = [sys.executable, "-m", "rgdask.run", f"{folder}/{name}.yaml", "--overwrite"]
    log = Path(folder, f"{name}.log")
    began, client_bytes = time.perf_counter(), 0
    with log.open("w") as output, psutil.Popen(command, stdout=output, env=os.environ | dict(environment)) as process:
        while process.poll() is None:
            client_bytes = max(client_bytes, process.memory_info().rss)
            time.sleep(0.05)
    seconds = time.perf_counter() - began
    result = xr.open_datatree(config["output"], engine="zarr", create_default_indexes=False)
    stages_in(result).load()  # before the folder goes
    return Run(seconds, client_bytes, int(stages_in(result)["peak_memory"].max()), result, log.read_text())


def main(cases):
    """Run the cases that the command line names, or all."""
    if unknown := set(sys.argv[1:]) - cases.keys():
        sys.exit(f"no case {', '.join(unknown)}; choose from {', '.join(cases)}")
    sys.stdout.reconfigure(line_buffering=True)
    for name in sys.argv[1:] or cases:
        print(f"\n{name}")
        cases[name]()
