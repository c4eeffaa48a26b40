"""The config's `corpus`: where the items come from. Its other keys belong to its kind."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from rgdask.corpus.kinds import Kind
from rgdask.settings import Count, Path, Settings, Several, Text, Word


def _share_or_groups(value: Any) -> float | list[str] | None:
    if value is None or (isinstance(value, float) and 0 < value < 1):
        return value
    names = value if isinstance(value, list | tuple) else [value] * isinstance(value, str)
    if not names or not all(isinstance(name, str | int | float) for name in names):
        raise ValueError("should be a share of the files between 0 and 1, such as 0.25, or a list of groups")
    return [str(name) for name in names]


class Corpus(Settings):
    kind: Kind
    source: Annotated[list[Path], Field(min_length=1), Several]
    variable: Text | None = None
    store: Path | None = None
    unreadable: Annotated[Literal["stop", "skip"], Word] = "stop"
    limit: Count | None = None
    metadata: Path | None = None
    group_by: Annotated[list[Text], Field(min_length=1), Several] | None = None
    unit: Text | None = None
    test: Annotated[Any, PlainValidator(_share_or_groups)] = None

    @model_validator(mode="after")
    def _check_grouping(self) -> Self:
        if self.group_by and not self.metadata:
            raise ValueError("corpus.group_by names columns of corpus.metadata, which is not set")
        return self
