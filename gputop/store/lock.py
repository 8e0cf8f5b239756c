"""One recorder for each host and store, and the way to stop it."""

import fcntl
import os
from contextlib import suppress

from gputop.store.folder import Store
from gputop.store.location import host_folder


class RecorderLock:
    """The kernel gives the lock back when its holder ends, however that happens. The file names the holder."""

    def __init__(self, store: Store, host: str) -> None:
        self._store = store
        self.folder = host_folder(store.path, host)
        self._path = os.path.join(self.folder, "recorder.lock")

    def take(self) -> bool:
        """Held until the process ends. Where the file system has no locks, two recorders only cost space."""
        self._store.make_folder(self.folder)
        descriptor = self._store.open(self._path, os.O_RDWR)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return False
        except OSError:
            pass
        with suppress(OSError):  # on a full disk, the recorder waits for room
            os.pwrite(descriptor, b"%10d\n" % os.getpid(), 0)
        return True

    def holder(self) -> int | None:
        """The pid of the recorder, if one runs. Asking takes no lock, so it keeps none from starting."""
        with suppress(FileNotFoundError, NotADirectoryError), open(self._path, "rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                pid = file.read(20).strip()
                return int(pid) if pid.isdigit() else None
        return None
