"""One reader to a suffix."""

from pathlib import PurePosixPath

from rgdask.corpus.readers import images, sounds, synthetic
from rgdask.corpus.readers.base import Reader

READERS = {"images": images.READERS, "sounds": sounds.MONO, "vectors": sounds.CHANNELS}


def suffix(url: str) -> str:
    return PurePosixPath(url).suffix.lower()


def reader_for(kind: str, url: str) -> Reader:
    return synthetic.READERS[kind] if url in synthetic.NAMES.get(kind, ()) else READERS[kind][suffix(url)]
