"""The kinds of corpus. All that differs between images, sounds and tables is in these classes."""

from rgdask.corpus.kinds.base import Kind
from rgdask.corpus.kinds.images import Images
from rgdask.corpus.kinds.sounds import Sounds
from rgdask.corpus.kinds.tables import Tables

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Images, Sounds, Tables)}
