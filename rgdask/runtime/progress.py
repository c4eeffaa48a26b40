"""How far each stage is: bars on a terminal, plain lines in a log, and figures for the result."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from rgdask.runtime.jobs import Cost

_SECONDS_BETWEEN_LINES = 15


@dataclass
class Stage:
    tasks: int = 0
    done: int = 0
    began: float = 0
    ended: float = 0
    core_seconds: float = 0
    peak_bytes: int = 0


class Progress:
    def __init__(self, console: Console, projected_seconds: Mapping[str, float]) -> None:
        self.stages: dict[str, Stage] = {}
        self.checks: list[Callable[[], None]] = []  # each may stop the run
        self._console, self._projected = console, projected_seconds
        self._last_line = time.monotonic()
        self._bars = bars.Progress(
            bars.TextColumn("{task.description:8}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=console,
            disable=not console.is_interactive,
        )
        self._ended: set[str] = set()
        self._rows: dict[str, bars.TaskID] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._bars.stop()

    def expect(self, tasks: Counter[str]) -> None:
        for name, count in (+tasks).items():
            if name not in self.stages:
                self.stages[name], self._rows[name] = Stage(), self._bars.add_task(name, start=False)
            self.stages[name].tasks = self.stages[name].done + count
            self._bars.update(self._rows[name], total=self.stages[name].tasks)

    def started(self, name: str) -> None:
        if not self.stages[name].began:
            self.stages[name].began = time.monotonic()
            self._bars.start_task(self._rows[name])
            self._log(name)

    def finished(self, name: str, cost: Cost) -> None:
        stage = self.stages[name]
        stage.done += 1
        stage.ended = time.monotonic()
        stage.core_seconds += cost.seconds
        stage.peak_bytes = max(stage.peak_bytes, cost.peak_bytes)
        self._bars.advance(self._rows[name])
        if stage.done == stage.tasks and name not in self._ended:  # a fit of many passes ends its stage after each
            self._ended.add(name)
            self._log(name)
        self.tick()

    def tick(self) -> None:
        for check in self.checks:
            check()
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._log(*(name for name, stage in self.stages.items() if stage.began and stage.done < stage.tasks))

    def _log(self, *names: str) -> None:
        self._last_line = time.monotonic()
        if names and not self._console.is_interactive:
            counts = ", ".join(f"{name} {self.stages[name].done}/{self.stages[name].tasks}" for name in names)
            self._console.print(f"{time.strftime('%H:%M:%S')} {counts}{self._time_left()}")

    def _time_left(self) -> str:
        """The projected work that is left, at the pace so far. The first moments are start-up, and say nothing."""
        shares = {name: stage.done / stage.tasks for name, stage in self.stages.items()}
        whole = sum(self._projected.values())
        done = sum(seconds * shares.get(name, 0) for name, seconds in self._projected.items())
        elapsed = time.monotonic() - min(stage.began for stage in self.stages.values() if stage.began)
        if not 0 < done < whole or (done < whole / 10 and elapsed < 60):
            return ""
        return f", about {timedelta(seconds=round(elapsed * (whole - done) / done))} left"
