"""The config's `cluster`."""

from contextlib import suppress
from typing import Annotated, Literal

from dask.utils import parse_bytes
from pydantic import AfterValidator, ConfigDict, Field

from rgdask.settings import Count, Positive, Settings, Text, Word


def _memory(value: str) -> str:
    with suppress(OverflowError):
        if value.lower() == "auto":
            return "auto"
        if 10**6 <= parse_bytes(value) < 2**62:
            return value
    raise ValueError("should be 'auto' or a size with its unit, such as 2GB")


class Jobqueue(Settings):
    model_config = ConfigDict(extra="allow")
    kind: Annotated[Literal["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab"], Word]
    jobs: Annotated[Count, Field(le=10_000)] = 1


class Cluster(Settings):
    workers: Annotated[Count, Field(le=1024)] | None = None
    memory_limit: Annotated[str, AfterValidator(_memory)] = "auto"
    address: Text | None = None
    jobqueue: Jobqueue | None = None
    timeout: Annotated[Positive, Field(le=1e7)] | None = None
