"""One recording's transformed vectors, as a sound again."""

import tempfile
from collections.abc import Iterator
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed

from rgdask.corpus.catalog import Item
from rgdask.errors import InputError, listed
from rgdask.storage import locations
from rgdask.storage.reading import opened
from rgdask.study.applied import Applied

_SOFTWARE = "rgdask"
_PEAK = 0.99
_VALUES_AT_ONCE = 2**22
_MOST_CHANNELS, _MOST_WAV_VALUES = 1024, 2**30 - 2**12  # libsndfile's; and 4 GB, past which it must be RF64


def check_replaceable(url: str, overwrite: bool) -> None:
    if (found := locations.info(url)) is None:
        return
    if found["type"] == "file":
        with opened(url) as file:
            if _SOFTWARE.encode() + b" (libsndfile" in file.read(2**14):
                if not overwrite:
                    raise InputError(f"{url} is there already. Use --overwrite to replace it")
                return
    raise InputError(f"{url} is not a WAV file of rgdask's, and is never replaced. Choose another path")


def check_holds(applied: Applied) -> None:
    """Refuse what one WAV file cannot hold."""
    study = applied.study
    items, of_table = study.catalog.items, study.preprocessing.kind.columns_are_variables
    if not items["rate"][0]:
        raise InputError(
            f"only recordings can be written as a WAV file, and these are {study.preprocessing.kind.noun}s"
        )
    whole = np.unique(items.hashes("file", "offset", "picked"), return_index=True)[1]
    if len(whole) > 1:
        names = listed(items["name"][np.sort(whole)[:1000]])
        raise InputError(
            f"a WAV file holds one recording, and there are {len(whole):,}. Choose one of {names} with --item"
        )
    if of_table and (applied.components > _MOST_CHANNELS or applied.grid.stride > 1):
        raise InputError(f"a WAV file takes every vector, with at most {_MOST_CHANNELS:,} components")


def write(url: str, vectors: xr.Dataset, applied: Applied) -> xr.Dataset:
    """As floats, scaled to a peak just under 1, with silence where there is no vector."""
    import soundfile

    items = applied.study.catalog.items
    peak, channels = max((float(np.abs(part).max()), part.shape[1]) for part in _stretches(vectors, applied))
    rate, length = int(items["rate"][0]), int(items["rows"].sum())
    with tempfile.NamedTemporaryFile() as draft:
        form = "WAV" if length * channels < _MOST_WAV_VALUES else "RF64"
        with soundfile.SoundFile(draft.name, "w", rate, channels, "FLOAT", format=form) as file:
            file.software = _SOFTWARE
            for part in _stretches(vectors, applied):
                file.write(part * (_PEAK / (peak or 1)))
        locations.write_from(url, partial(_pieces_of, draft.name))
    samples = da.from_delayed(delayed(_read)(url), (length, channels), np.float32)
    return xr.Dataset({"samples": (("time", "channel"), samples)}, attrs={"rate": rate, "gain": _PEAK / (peak or 1)})


def _pieces_of(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(partial(file.read, 2**24), b"")


def _read(url: str) -> np.ndarray:
    import soundfile

    with opened(url) as file:
        return np.asarray(soundfile.read(file, dtype="float32", always_2d=True)[0])


def _stretches(dataset: xr.Dataset, applied: Applied) -> Iterator[np.ndarray]:
    """(time, channel). A table's components are channels. Windows are turned to their own axes and averaged."""
    grid, first, step = applied.grid, 0, max(2**14, _VALUES_AT_ONCE // applied.components)
    for item, fit in zip(applied.study.catalog.items.rows(Item), applied.fit_rows.tolist(), strict=True):
        model = applied.reader.models(np.array([fit]))[fit]
        turn = model.to_input_axes.T if model else np.zeros((0, grid.neighborhood.dimension))
        for span in (range(item.rows)[start : start + step] for start in range(0, item.rows, step)):
            numbers = grid.touching(span, item.rows, item.columns)
            values = (
                dataset["vectors"][first + numbers.start : first + numbers.stop].compute(scheduler="threads").values
            )
            if not applied.study.preprocessing.kind.columns_are_variables:
                values = grid.averaged(values[:, : len(turn)] @ turn, numbers, span, 1)[..., 0].T
            yield np.nan_to_num(values)
        first += int(grid.before(item.rows, item.rows, item.columns))
