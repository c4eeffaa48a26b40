"""The config's `corpus`: where the items come from. Its other keys belong to its kind."""

from typing import Annotated, Literal

from pydantic import Field

from rgdask.corpus.kinds import Kind
from rgdask.settings import Count, Path, Settings, Several, Text, Word


class Corpus(Settings):
    kind: Kind
    source: Annotated[list[Path], Field(min_length=1), Several]
    variable: Text | None = None
    store: Path | None = None
    unreadable: Annotated[Literal["stop", "skip"], Word] = "stop"
    limit: Count | None = None
