"""Record a real run's jobs, and replay them for any number of workers. Needs RGDASK_DATA.

python benchmarks/replay.py [van-hateren] [files]

A run is a series of rounds, in each of which the client hands jobs to Dask and waits for them. The replay keeps the
client's time between rounds, its time to make and send each job, Dask's overhead, and the jobs' dependencies.
It takes storage and the network to keep up, and every core to be as fast as the recorded ones.
"""

import heapq
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, pairwise
from pathlib import Path
from unittest import mock

import harness
import psutil

from rgdask import cli
from rgdask.runtime.cluster import connect
from rgdask.runtime.cluster.settings import Cluster
from rgdask.runtime.jobs import Job
from rgdask.runtime.tasks import FAN_IN


@dataclass
class Step:
    """A recorded job. Its `kind` is `block` for work on some items, `merge` for a sum of those, or `single`."""

    stage: str
    kind: str
    after: list[int]
    sending_seconds: float = 0.0
    seconds: float = 0.0


@dataclass
class Recording:
    rounds: list[list[Step]] = field(default_factory=list)
    client_seconds: float = 0.0  # outside the rounds: starting, listing files, finishing the store, the report
    import_seconds: float = 0.0  # before a worker's first job
    total_seconds: float = 0.0


@dataclass
class Overhead:
    """The seconds that Dask adds to each job."""

    scheduler: float
    worker: float


class Recorder:
    """Stands between a run and its executor, as both the executor and the watcher."""

    def __init__(self, executor, recording):
        self.executor, self.recording, self.threads = executor, recording, executor.threads

    def execute(self, jobs, watcher, *needs):
        self.watcher, self.began = watcher, time.perf_counter()
        self.recording.rounds.append([])
        self.executor.execute(self._numbered(jobs), self, *needs)
        self.recording.client_seconds -= time.perf_counter() - self.began

    def _numbered(self, jobs):
        steps, numbers, before = self.recording.rounds[-1], {}, time.thread_time()
        for number, job in enumerate(jobs):
            numbers[job.name] = number
            steps.append(Step(job.stage, _kind_of(job), [numbers[name] for name in job.after if name in numbers]))
            yield replace(job, stage=f"{job.stage}:{number}")
            steps[-1].sending_seconds = time.thread_time() - before
            before = time.thread_time()

    def started(self, stage):
        self.watcher.started(stage.partition(":")[0])

    def finished(self, stage, cost):
        stage, _, number = stage.partition(":")
        self.recording.rounds[-1][int(number)].seconds = cost.seconds
        if not self.recording.import_seconds:
            self.recording.import_seconds = time.perf_counter() - self.began - cost.seconds
        self.watcher.finished(stage, cost)

    def tick(self):
        self.watcher.tick()


def _kind_of(job):
    return {"merge": "merge", "_run_task": "single"}.get(job.work.func.__name__, "block")


def _record_here(config, path):
    recording, on_cluster = Recording(), connect.on_cluster

    @contextmanager
    def recorded_cluster(*arguments):
        with on_cluster(*arguments) as executor:
            yield Recorder(executor, recording)

    with mock.patch.object(connect, "on_cluster", recorded_cluster):
        cli.main(["run", config])
    recording.total_seconds = time.time() - psutil.Process().create_time()
    recording.client_seconds += recording.total_seconds
    Path(path).write_bytes(pickle.dumps(recording))


def record(source, workers, **settings):
    """Return the recording of a study of images, which runs in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        config = {"corpus": {"kind": "images", "source": str(source)}, "cluster": {"workers": workers}}
        Path(folder, "c.yaml").write_text(json.dumps(config | settings | {"output": f"{folder}/out.zarr"}))
        command = [sys.executable, __file__, "--record", f"{folder}/c.yaml", f"{folder}/recording"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return pickle.loads(Path(folder, "recording").read_bytes())


def dask_overhead(count=500):
    """Return what empty jobs cost on one worker. The scheduler runs in a thread of the client's process."""
    with connect.on_cluster(Cluster(workers=1), 10**6, "") as executor:
        for _ in range(2):  # the first round waits for the worker's imports
            wall, process, thread = time.perf_counter(), time.process_time(), time.thread_time()
            executor.execute((Job(str(number), "empty", int) for number in range(count)), mock.Mock())
        scheduler = time.process_time() - process - (time.thread_time() - thread)
        return Overhead(scheduler / count, (time.perf_counter() - wall) / count)


def grown(steps, factor):
    """Return a round as it would be for `factor` times as many blocks, with deeper trees to add up their sums."""
    merged = {number for step in steps if step.kind == "merge" for number in step.after}
    larger, new_numbers = [], {}

    def add(step, after):
        larger.append(replace(step, after=after))
        return len(larger) - 1

    def blocks_below(step):
        if step.kind != "merge":
            return [step]
        return [block for number in step.after for block in blocks_below(steps[number])]

    def add_copies(blocks):
        copies = islice(cycle(blocks), round(len(blocks) * factor))
        return [add(block, [new_numbers[number] for number in block.after]) for block in copies]

    unmerged_blocks = []
    awaited = {number for step in steps for number in step.after}
    for number, step in enumerate(steps):
        if number in merged:
            continue
        if step.kind == "merge":
            full_merge = replace(step, seconds=step.seconds * FAN_IN / len(step.after))
            level = add_copies(blocks_below(step))
            while len(level) > 1:
                level = [add(full_merge, level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
            new_numbers[number] = level[0]
        elif step.kind == "block" and number not in awaited:
            unmerged_blocks.append(step)
        else:
            new_numbers[number] = add(step, [new_numbers[earlier] for earlier in step.after])
    add_copies(unmerged_blocks)
    return larger


def _replay_round(steps, workers, overhead):
    """Return each job's start and end. A free worker takes the earliest job that has been sent and is not waiting."""
    followers, waiting_for, events, sent = defaultdict(list), [], [], 0.0
    for number, step in enumerate(steps):
        sent += step.sending_seconds + overhead.scheduler
        heapq.heappush(events, (sent, "sent", number))
        waiting_for.append(1 + len(step.after))
        for earlier in step.after:
            followers[earlier].append(number)
    ready, spans, free = [], {}, workers
    while events:
        now, event, number = heapq.heappop(events)
        if event == "ended":
            free += 1
        for follower in followers[number] if event == "ended" else [number]:
            waiting_for[follower] -= 1
            if not waiting_for[follower]:
                heapq.heappush(ready, follower)
        while ready and free:
            number, free = heapq.heappop(ready), free - 1
            spans[number] = now, now + steps[number].seconds + overhead.worker
            heapq.heappush(events, (spans[number][1], "ended", number))
    return spans


def replay(recording, workers, overhead):
    """Return the run's seconds, and by stage those in which no more than one worker is busy."""
    total = recording.client_seconds + recording.import_seconds
    alone = Counter({"client": total})
    for steps in filter(None, recording.rounds):
        spans = _replay_round(steps, workers, overhead)
        total += max(end for _, end in spans.values())
        edges, running = sorted((edge, number) for number, span in spans.items() for edge in span), set()
        for (now, number), (then, _) in pairwise(edges):
            running ^= {number}
            if len(running) <= 1:
                alone[steps[min(running)].stage if running else "client"] += then - now
    return total, alone


def _check(source, overhead, **settings):
    """Predict the run on each number of workers from the recording on the other. Returns that on one worker."""
    recordings = {workers: record(source, workers, **settings) for workers in (1, 2)}
    for workers, recording in recordings.items():
        predicted, real = replay(recordings[3 - workers], workers, overhead)[0], recording.total_seconds
        print(f"{workers} worker(s): {real:.1f} s, predicted {predicted:.1f} s ({predicted / real - 1:+.0%})")
    return recordings[1]


def _simulate(label, recording, factor, further_client_seconds, overhead):
    rounds = [grown(steps, factor) for steps in recording.rounds]
    larger = replace(recording, rounds=rounds, client_seconds=recording.client_seconds + further_client_seconds)
    total, alone = replay(larger, 100, overhead)
    shares = ", ".join(f"{stage} {seconds / total:.0%}" for stage, seconds in alone.most_common(4))
    work = sum(step.seconds for steps in rounds for step in steps)
    print(f"{label} on 100 workers: {total:.0f} s for {work:,.0f} core-seconds. With 99 workers idle: {shares}")


def van_hateren():
    overhead = dask_overhead()
    print(overhead)
    recording = _check(harness.data() / "vanhateren", overhead)
    _simulate("4,167 van Hateren images", recording, 4167 / 8, 0, overhead)


def files(fewer=4000, more=30_000):
    import doors

    overhead = dask_overhead()
    recording = _check(doors.thumbnails(more, 10), overhead, **doors.PCA_AND_RG)
    smaller = record(doors.thumbnails(fewer, 10), 1, **doors.PCA_AND_RG)
    for_a_file = (recording.client_seconds - smaller.client_seconds) / (more - fewer)
    print(f"the client takes {1000 * for_a_file:.3f} ms a file outside the rounds")
    _simulate("a million files of 32×32", recording, 10**6 / more, for_a_file * (10**6 - more), overhead)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--record"]:
        _record_here(*sys.argv[2:])
    else:
        harness.main({"van-hateren": van_hateren, "files": files})
