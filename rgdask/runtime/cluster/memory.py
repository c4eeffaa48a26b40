"""Whether a task fits a worker, and how many workers fit this machine."""

from dataclasses import dataclass

from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from rgdask.errors import InputError
from rgdask.runtime.cluster.settings import Cluster


@dataclass(frozen=True)
class Need:
    bytes_per_task: int
    remedy: str  # how to make tasks smaller

    def check(self, memory_limit: int | None, threads: int = 1) -> None:
        if memory_limit and self.bytes_per_task > (share := memory_limit // threads):
            raise InputError(
                f"a task needs about {self.bytes_per_task / 1e9:.2f} GB, but a worker has {share / 1e9:.2f} GB for "
                f"each thread. Raise cluster.memory_limit, use fewer workers, or {self.remedy}"
            )


def local_size(settings: Cluster, bytes_per_task: int) -> tuple[int, int]:
    """The number of workers to start here, and the memory limit of each."""
    from distributed.system import MEMORY_LIMIT

    limit = None if settings.memory_limit == "auto" else parse_bytes(settings.memory_limit)
    workers = settings.workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // (limit or bytes_per_task or 1) - 1))
    return workers, limit or MEMORY_LIMIT // workers
