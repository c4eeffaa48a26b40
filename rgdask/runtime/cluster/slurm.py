"""Asking Slurm what has become of jobs, which dask-jobqueue never does."""

import os
import subprocess

ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}


def job_states() -> dict[str, str] | None:
    """Of this user's jobs by their ids, or None without an answer. An ended job stays listed for some minutes."""
    command = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i %T"]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        listing = subprocess.run(command, env=unfiltered, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return {words[0]: words[1] for words in map(str.split, listing.stdout.splitlines()) if len(words) == 2}
