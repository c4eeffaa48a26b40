"""Putting a finished store in the place of an old one, so that a kill at any instant leaves one of them whole.

Meanwhile the old store lies beside its place, under a name of its own, from where `restore` brings it back.
"""

import os
import shutil

from rgdask.errors import InputError, listed
from rgdask.storage import locations, stores

_ROOT = "zarr.json"


def previous(url: str) -> str:
    return f"{url}.rgdask-previous"


def interrupted(url: str) -> bool:
    """Whether the store at `url` was set aside, and nothing has taken its place."""
    return not locations.exists(f"{url}/{_ROOT}") and stores.written_by_us(previous(url))


def restore(url: str) -> None:
    """Put back a store that a killed `replace` had set aside. The caller holds the lock."""
    if interrupted(url) and locations.is_local(url):
        if names := locations.entries(url):
            raise InputError(f"{previous(url)} belongs at {url}, which now holds {listed(names)}. Move that away")
        locations.remove(url)
        os.rename(previous(url), url)
        if stores.written_by_us(_incoming(url)):  # which was about to take its place
            _discard(_incoming(url))
    elif interrupted(url):
        _copy(previous(url), url)
        _discard(previous(url))


def scratch_folders(url: str) -> list[str]:
    """Return the places beside a store that `replace` uses."""
    return [previous(url), _incoming(url)]


def discard_scratch(url: str) -> None:
    """Remove what a killed `replace` left. The caller knows that it is ours."""
    for folder in scratch_folders(url):
        _discard(folder)


def replace(url: str, draft: str) -> None:
    if locations.is_local(url):
        _flush_all(draft)
        shutil.move(draft, _incoming(url), copy_function=_copy_to_another_disk)
        if os.path.exists(url):
            os.rename(url, previous(url))
        os.rename(_incoming(url), url)
        locations.flush(os.path.dirname(url))
    else:  # an object store has no rename
        if locations.exists(f"{url}/{_ROOT}"):
            _copy(url, previous(url))
        _copy(draft, url)
        locations.remove(draft)
    _discard(previous(url))


def _incoming(url: str) -> str:
    return f"{url}.rgdask-incoming"


def _flush_all(folder: str) -> None:
    """After a power cut, a store that is in its place must have its data."""
    paths = [os.path.join(parent, name) for parent, _, files in os.walk(folder) for name in [*files, ""]]
    locations.each(locations.flush, paths)


def _copy_to_another_disk(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    locations.flush(target)


def _metadata_by_depth(names: list[str]) -> list[list[str]]:
    metadata = [name for name in names if name.rpartition("/")[2] == _ROOT]
    depths = sorted({name.count("/") for name in metadata})
    return [[name for name in metadata if name.count("/") == depth] for depth in depths]


def _copy(source: str, target: str) -> None:
    """No group of the copy opens before all that it holds is there."""
    _discard(target)
    names = list(locations.files_below(source))
    chunks = [name for name in names if name.rpartition("/")[2] != _ROOT]
    for batch in (chunks, *reversed(_metadata_by_depth(names))):
        locations.each(lambda name: locations.copy(f"{source}/{name}", f"{target}/{name}"), batch)


def _discard(url: str) -> None:
    """The store stops opening before it loses any data."""
    names = [_ROOT] if locations.is_local(url) else list(locations.files_below(url))
    for batch in _metadata_by_depth(names):
        locations.each(lambda name: locations.remove(f"{url}/{name}"), batch)
    locations.remove(url)
