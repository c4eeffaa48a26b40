"""The folder beside an output where it is built. Only a finished store is moved into place."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rgdask.errors import InputError, listed
from rgdask.storage import locations, stores
from rgdask.storage.lock import locked
from rgdask.storage.parts import Parts

_OURS = re.compile(r"(?:(.+)/)?(?:zarr\.json|c(?:/\d+)*)")
_LITTER = re.compile(r"(^|/)(\.DS_Store|\._[^/]*|Thumbs\.db)$|\.partial$")
_NOTE = "rgdask-work.txt"
_NOTE_TEXT = b"Checkpoints and fits that rgdask can reuse. Safe to delete when no run is going.\n"


@dataclass(frozen=True)
class Workspace:
    output: str
    role: str  # corpus, result or applied

    @property
    def url(self) -> str:
        return f"{self.output}.work"

    @property
    def note(self) -> str:
        return f"{self.url}/{_NOTE}"

    @property
    def parts(self) -> Parts:
        return Parts(f"{self.url}/parts")

    def draft(self, signature: str) -> str:
        return f"{self.url}/draft-{signature}"

    def finished(self, signature: str) -> bool:
        return (stores.our_attributes(self.output, self.role) or {}).get("signature") == signature

    def check_replaceable(self, overwrite: bool) -> None:
        """Refuse to touch what is not ours, and a finished store of ours without `overwrite`."""
        if locations.entries(self.url) and not any(n.startswith(_NOTE) for n in locations.entries(self.url)):
            raise InputError(f"{self.url} is needed for checkpoints, and is not rgdask's. Choose another output")
        if not locations.entries(self.output):
            return
        if stores.our_attributes(self.output, self.role) is None:
            if locations.exists(f"{self.url}/moving") and not locations.exists(f"{self.output}/zarr.json"):
                return  # killed while copying within an object store
            raise InputError(
                f"{self.output} exists and is not an rgdask {self.role}, so it is never replaced. Choose another path"
            )
        if not overwrite:
            raise InputError(
                f"{self.output} holds a {self.role} made from another config or other source files. "
                "Pass --overwrite to replace it, or choose another path"
            )
        if foreign := self._foreign_files():
            raise InputError(f"{self.output} also holds {listed(foreign)}, which would be lost. Move them")

    def _foreign_files(self) -> list[str]:
        members = stores.root_of(self.output).get("consolidated_metadata", {}).get("metadata", {})
        fs, path = locations.filesystem(self.output)
        names = (name.removeprefix(path + "/") for name in fs.find(path))
        matches = ((name, _OURS.fullmatch(name)) for name in names if not _LITTER.search(name))
        return [name for name, match in matches if not match or (match[1] and match[1] not in members)]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        try:
            if not locations.exists(self.note):
                locations.write(self.note, [_NOTE_TEXT])
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise InputError(f"cannot write beside {self.output}: {error}. Choose another path") from None
        with locked(f"{self.url}/lock", self.output):
            yield

    def begin(self, signature: str) -> str:
        """The draft for this signature. Other drafts' work is dropped."""
        draft = self.draft(signature)
        if not locations.exists(f"{draft}.begun"):
            for name in locations.entries(self.url):
                if name.startswith("draft-") or name == "parts":
                    locations.remove(f"{self.url}/{name}")
            locations.write(f"{draft}.begun", [b""])
        return draft

    def publish(self, draft: str) -> None:
        """Replace the output by the finished draft."""
        if locations.is_local(self.output):
            target = os.path.realpath(self.output)
            locations.remove(f"{self.url}/replaced")
            locations.remove(f"{draft}.begun")
            if os.path.exists(target):
                os.rename(target, f"{self.url}/replaced")
            os.rename(draft, target)
            locations.remove(f"{self.url}/replaced")
            return
        # There is no rename: the old store stops opening first, and the new one starts to last.
        locations.write(f"{self.url}/moving", [b""])
        fs, source = locations.filesystem(draft)
        _, target = locations.filesystem(self.output)
        locations.remove(f"{self.output}/zarr.json")
        for name in locations.entries(self.output):
            locations.remove(f"{self.output}/{name}/zarr.json")
        locations.remove(self.output)
        names = [path.removeprefix(source) for path in fs.find(source)]
        groups = [name for name in names if name.endswith("/zarr.json") and name.count("/") == 2]
        for batch in (sorted({*names} - {*groups, "/zarr.json"}), groups, ["/zarr.json"]):
            fs.copy([source + name for name in batch], [target + name for name in batch])
        for leftover in (f"{self.url}/moving", f"{draft}.begun", draft):
            locations.remove(leftover)
