"""A table of the report. The page and the terminal show some of its rows, and its files have them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

MOST_ROWS = 200
_ROWS_AT_ONCE = 2**15

Column = Callable[[pd.DataFrame], Iterable[str]]


def each(name: str, text: Callable[[Any], str] = str) -> Column:
    return lambda frame: map(text, frame[name].tolist())


def labelled(name: str, text: Callable[[Any], str]) -> Column:
    """The same, for a few values that repeat."""
    return lambda frame: frame[name].map({own: text(own) for own in frame[name].unique()}).tolist()


def estimate(name: str, error: str = "", sign: str = "", nothing: str = "n/a") -> Column:
    def texts(frame: pd.DataFrame) -> list[str]:
        errors = frame[error].tolist() if error in frame else [np.nan] * len(frame)
        return [
            nothing if value != value else f"{value:{sign}z.3f}" + (f" ± {spread:.3f}" if spread == spread else "")
            for value, spread in zip(frame[name].tolist(), errors, strict=True)
        ]

    return texts


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    data: xr.Dataset
    keys: dict[str, tuple[str, Column]]  # the dimensions that make its rows, each with its heading
    columns: dict[str, Column]
    caption: str = ""
    by_method: Column | None = None  # a column for each method, in place of a row for each
    wanted: Callable[[pd.DataFrame], Any] | None = None  # which rows it has
    shown: Mapping[str, Any] = field(default_factory=dict)  # the positions that the page shows, by dimension

    @property
    def _methods(self) -> list[str]:
        return list(self.data["transform"].values) if self.by_method else []

    @property
    def header(self) -> list[str]:
        return [*(heading for heading, _ in self.keys.values()), *self._methods, *self.columns]

    @property
    def _shown_data(self) -> xr.Dataset:
        return self.data.isel({dim: at for dim, at in self.shown.items() if dim in self.data.dims})

    def frames(self, complete: bool = True) -> Iterator[pd.DataFrame]:
        """Tidy, and a part at a time."""
        data = self.data if complete else self._shown_data
        dims = [*self.keys, *["transform"] * bool(self.by_method)]
        longest = max(dims, key=lambda dim: data.sizes[dim] * (dim == "item" or dim == dims[0]))
        step = max(1, _ROWS_AT_ONCE * data.sizes[longest] // max(1, int(np.prod([data.sizes[dim] for dim in dims]))))
        for start in range(0, data.sizes[longest], step):
            part = data.isel({longest: slice(start, start + step)})
            sizes = {dim: part.sizes[dim] for dim in dims}
            names = dict.fromkeys([*(dim for dim in dims if dim in part.coords), *part.coords, *part.data_vars])
            frame = pd.DataFrame({name: part.variables[name].set_dims(sizes).values.ravel() for name in names})
            yield frame[np.asarray(self.wanted(frame))] if self.wanted else frame

    def lines(self, complete: bool = True) -> Iterator[list[str]]:
        """As text. A key is blank where it, and those before it, are as in the line above."""
        count, above = len(self._methods) or 1, tuple[str, ...]()
        for frame in self.frames(complete):
            firsts, spread = frame.iloc[::count], list(self.by_method(frame)) if self.by_method else []
            keys = zip(*(column(firsts) for _, column in self.keys.values()), strict=True)
            rest = [
                *(spread[at::count] for at in range(len(self._methods))),
                *(own(firsts) for own in self.columns.values()),
            ]
            for key, cells in zip(keys, zip(*rest, strict=True), strict=True):
                same = next((at for at, own in enumerate(above[:-1]) if own != key[at]), len(above[:-1]))
                yield [*[""] * same, *key[same:], *cells]
                above = key

    @cached_property
    def _page(self) -> list[list[str]]:
        return list(islice(self.lines(complete=False), MOST_ROWS + 1))

    @property
    def rows(self) -> list[list[str]]:
        return self._page[:MOST_ROWS]

    @property
    def is_selection(self) -> bool:
        return len(self._page) > MOST_ROWS or self._shown_data.sizes != self.data.sizes
