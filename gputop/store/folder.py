"""The store's folder: its format, its files and who may read them."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from gputop.base.errors import StoreError
from gputop.base.units import DAY, HOUR
from gputop.store.location import MARKER, host_folder

FORMAT = 2
GZIP_WINDOW = 31
FILE_NAME = re.compile(r"(\d{1,15})-[\w.]+\.gz")
DRAFT, OPEN_ENDING = ".draft", ".open.gz"
LONGEST_FILE_SECONDS = HOUR
NO_STORE = "there is no history in {}. Start keeping it with: gputop record --detach"

Kind = Literal["readings", "jobs"]


class StoredFile(NamedTuple):
    """`start` is the Unix time at which it begins."""

    start: float
    path: str


class Store:
    """`complain` hears of each damaged file, once."""

    def __init__(self, path: str, complain: Callable[[str], object], *, is_shared: bool = False) -> None:
        self.path = path
        self._complain = complain
        self._damaged: set[str] = set()
        self._file_mode, self._folder_mode = (0o644, 0o755) if is_shared else (0o600, 0o700)
        self._checked_format()

    @classmethod
    def to_read(cls, paths: Sequence[str], complain: Callable[[str], object]) -> "Store":
        for path in paths:
            if os.path.exists(os.path.join(path, MARKER)) or os.path.isdir(os.path.join(path, "hosts")):
                return cls(path, complain)
        raise StoreError(NO_STORE.format(paths[0]))

    def create(self) -> None:
        """Files of an older format stay as they are. The marker keeps an older gputop from misreading new ones."""
        self.make_folder(os.path.join(self.path, "hosts"))
        if self._checked_format() != FORMAT:
            self.replace(os.path.join(self.path, MARKER), b'{"format": %d}\n' % FORMAT)

    def host_folders(self) -> list[str]:
        hosts = os.path.join(self.path, "hosts")
        return [os.path.join(hosts, name) for name in sorted(_names(hosts))]

    def files(self, host_folder: str, kind: Kind) -> list[StoredFile]:
        """The oldest first."""
        folder = os.path.join(host_folder, kind)
        names = filter(None, map(FILE_NAME.fullmatch, _names(folder)))
        return sorted(StoredFile(int(name[1]) / 1000, f"{folder}/{name[0]}") for name in names)

    def new_path(self, host: str, kind: Kind, start: float, tag: str) -> str:
        folder = os.path.join(host_folder(self.path, host), kind)
        self.make_folder(folder)
        return f"{folder}/{max(round(start * 1000), 0)}-{tag}.gz"

    def make_folder(self, path: str) -> None:
        """Folders above the store get the usual mode, and one that is there keeps its own."""
        if not os.path.isdir(path):
            if path == self.path:
                os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            else:
                self.make_folder(self.path if os.path.basename(path) == "hosts" else os.path.dirname(path))
            with suppress(FileExistsError):
                os.mkdir(path, self._folder_mode)
                os.chmod(path, self._folder_mode)  # whatever the umask

    def open(self, path: str, flags: int) -> int:
        descriptor = os.open(path, os.O_CREAT | os.O_CLOEXEC | flags, self._file_mode)
        with suppress(PermissionError):
            os.fchmod(descriptor, self._file_mode)
        return descriptor

    def replace(self, path: str, content: bytes, *, is_precious: bool = True) -> None:
        """A reader, a crash or a full disk finds the old content or the new, and never a part."""
        draft = f"{path}.{os.urandom(4).hex()}{DRAFT}"
        try:
            with open(self.open(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
                file.write(content)
                file.flush()
                if is_precious:
                    os.fsync(file.fileno())
            is_new = not os.path.exists(path)
            os.replace(draft, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise
        if is_new and is_precious:
            sync_name(path)

    def damaged(self, path: str, cause: str = "is damaged, and is passed over") -> None:
        if path not in self._damaged:
            self._damaged.add(path)
            self._complain(f"{path} {cause}")

    def prune(self, now: float, keep_days: float, max_size: int) -> int:
        """Drops the oldest readings, and returns how many files. Jobs stay, and so does what is being written."""
        readings = sorted(file for folder in self.host_folders() for file in self.files(folder, "readings"))
        sizes = self._sizes(now)
        excess, dropped = sum(sizes.values()) - max_size, 0
        for start, path in readings:
            is_old = start + LONGEST_FILE_SECONDS < now - keep_days * DAY
            is_in_use = path.endswith(OPEN_ENDING) and now - start < 2 * LONGEST_FILE_SECONDS
            if is_old or (excess > 0 and not is_in_use):
                with suppress(FileNotFoundError):
                    os.unlink(path)
                excess, dropped = excess - sizes.get(path, 0), dropped + 1
        return dropped

    def _sizes(self, now: float) -> dict[str, int]:
        """On the way, it clears the drafts of writers that were killed."""
        sizes = {}
        for folder, _, names in os.walk(os.path.join(self.path, "hosts")):
            for path in (f"{folder}/{name}" for name in names):
                with suppress(FileNotFoundError):
                    status = os.stat(path)
                    if path.endswith(DRAFT) and status.st_mtime < now - DAY:
                        os.unlink(path)
                    else:
                        sizes[path] = status.st_size
        return sizes

    def _checked_format(self) -> int | None:
        """Raises `StoreError` if it is newer than ours."""
        marker = os.path.join(self.path, MARKER)
        try:
            with open(marker, "rb") as file:
                version = int(json.loads(file.read(1000))["format"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            self.damaged(marker)
            return None
        if version > FORMAT:
            raise StoreError(f"the store in {self.path} has format {version}, and needs a newer gputop than this one")
        return version


def sync_name(path: str) -> None:
    """A new name survives a power cut only once its folder is on the disk. Not every file system can say so."""
    with suppress(OSError):
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _names(folder: str) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)
    return []
