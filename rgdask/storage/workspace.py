"""The folder beside an output where it is built. Only a finished store is moved into place."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rgdask.errors import InputError, StorageError, listed
from rgdask.storage import locations, replacing, stores
from rgdask.storage.lock import Lock, LockedError

_OURS = re.compile(r"(?:(.+)/)?(?:zarr\.json|c(?:/\d+)*)")
_LITTER = re.compile(r"(^|/)(\.DS_Store|\._[^/]*|Thumbs\.db)$|\.partial$")
WORK_NOTE = "rgdask-work.txt"
_NOTE_TEXT = b"Checkpoints and fits that rgdask can reuse. Safe to delete when no run is going.\n"
_LOCK = "lock"


class Workspace:
    def __init__(self, output: str, role: str) -> None:
        """`role` is corpus, result or applied. An output that is a link is built where the link leads."""
        self.output, self.role = locations.real(output), role
        self.url = f"{self.output}.work"
        self.note = f"{self.url}/{WORK_NOTE}"
        self.parts = f"{self.url}/parts"
        self._replacing = f"{self.url}/replacing"  # a mark that the scratch folders beside the output are ours
        self.lock = Lock(f"{self.url}/{_LOCK}", self.output)

    def draft(self, signature: str) -> str:
        return f"{self.url}/draft-{signature}"

    def edition(self) -> str:
        """Return the name that the user's code had in the last run's checkpoints."""
        return (locations.read(f"{self.url}/edition") or b"").decode()

    def keep_edition(self, edition: str) -> None:
        if edition:
            locations.write(f"{self.url}/edition", [edition.encode()])

    def finished(self, signature: str) -> bool:
        attributes = stores.our_attributes(restored(self.output), self.role) or {}
        return attributes.get("signature") == signature and stores.written_by_us(self.output)

    def check_replaceable(self, overwrite: bool) -> None:
        """Refuse to touch what is not ours, and a finished store of ours without `overwrite`."""
        self._check_folder()
        for scratch in replacing.scratch_folders(restored(self.output)):
            if locations.exists(scratch) and not locations.exists(self._replacing):
                raise InputError(f"{scratch} is needed while {self.output} is put in place, and is not empty. Move it")
        if locations.is_local(self.output) and os.path.ismount(self.output):
            raise InputError(f"{self.output} is a mount point, which cannot be replaced. Choose a path inside it")
        if not locations.entries(restored(self.output)):
            return
        attributes = stores.our_attributes(self.output, self.role)
        if attributes is None or not stores.written_by_us(self.output):
            if locations.exists(f"{self.url}/moving") and not locations.exists(f"{self.output}/zarr.json"):
                return  # killed while first copying within an object store
            raise InputError(
                f"{self.output} exists and is not a {self.role} as rgdask left it, so it is never replaced. "
                "Choose another path"
            )
        if not overwrite:
            earlier = attributes["format_version"] < stores.FORMAT_VERSION
            raise InputError(
                f"{self.output} holds a {self.role} made from another config or other source files"
                f"{', or by an earlier rgdask that saw these differently' * earlier}. "
                "Pass --overwrite to replace it, or choose another path"
            )
        if foreign := self._foreign_files():
            raise InputError(f"{self.output} also holds {listed(foreign)}, which would be lost. Move them")

    def _check_folder(self) -> None:
        check_outside_stores(self.output)
        names = {*locations.entries(self.url)} - {_LOCK, f"{_LOCK}.holder"}
        if names and not any(name.startswith(WORK_NOTE) for name in names):
            raise InputError(f"{self.url} is needed for checkpoints, and is not rgdask's. Choose another output")

    def _foreign_files(self) -> list[str]:
        members = stores.members_of(self.output)
        matches = ((n, _OURS.fullmatch(n)) for n in locations.files_below(self.output) if not _LITTER.search(n))
        return [name for name, match in matches if not match or (match[1] and match[1] not in members)]

    @contextmanager
    def claimed(self, on_waiting: Callable[[], object] | None = None) -> Iterator[None]:
        """Another run's claim is refused, or with `on_waiting`, which is called once, waited for."""
        self._check_folder()
        with ExitStack() as stack:
            waiting = False
            while True:
                try:
                    self._leave_note()
                    stack.enter_context(self.lock.held())
                    break
                except LockedError:
                    if on_waiting is None:
                        raise
                    if not waiting:
                        on_waiting()
                    waiting = True
                    time.sleep(0.5)
            self._leave_note()  # the last holder may have cleared the folder meanwhile
            replacing.restore(self.output)
            if locations.exists(self._replacing):
                replacing.discard_scratch(self.output)
                locations.remove(self._replacing)
            yield

    def _leave_note(self) -> None:
        try:
            if not locations.exists(self.note):
                locations.write(self.note, [_NOTE_TEXT])
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise InputError(f"cannot write beside {self.output}: {error}. Choose another path") from None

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
        stores.check_whole(draft)
        for name in locations.files_below(draft):
            if _LITTER.search(name):
                locations.remove(f"{draft}/{name}")
        self.lock.check(now=True)
        self.check_replaceable(overwrite=True)  # a run is long enough for something else to be put there
        if not locations.is_local(self.output):
            locations.write(f"{self.url}/moving", [b""])
        locations.write(self._replacing, [b""])
        replacing.replace(self.output, draft)
        locations.remove(self._replacing)
        locations.remove(f"{self.url}/moving")

    def clear(self) -> None:
        """Remove the folder, as the last thing under a claim. Until the end it shows that it is ours."""
        for name in sorted(locations.entries(self.url), key=lambda name: (name.startswith(_LOCK), name == WORK_NOTE)):
            with suppress(PermissionError):  # Windows keeps a file that is open
                locations.remove(f"{self.url}/{name}")
        if locations.is_local(self.url):
            with suppress(OSError):  # a waiting run may be in it already
                os.rmdir(self.url)


def check_outside_stores(url: str) -> None:
    """Refuse a path inside a finished store of ours. What was put there would keep it from being replaced."""
    folder = locations.real(url)
    while (folder := folder.rpartition("/")[0]).count("/") >= (1 if locations.is_local(url) else 3):
        with suppress(StorageError, PermissionError, IsADirectoryError):  # one may write where one may not look around
            if locations.exists(f"{folder}/zarr.json") and stores.written_by_us(folder):
                raise InputError(f"{url} lies inside the finished store {folder}. Choose a path outside it")


def restored(url: str) -> str:
    """`url`, once a store that a killed run had set aside there is back in its place."""
    is_bucket = not locations.is_local(url) and url.count("/") <= 2
    if is_bucket or locations.is_http(url):  # nothing of ours lies beside those
        return url
    try:
        interrupted = replacing.interrupted(locations.real(url))
    except (StorageError, PermissionError):  # one who may read a store need not be allowed to look beside it
        return url
    if interrupted:
        with Workspace(url, "store").claimed(on_waiting=lambda: None):
            pass
    return url
