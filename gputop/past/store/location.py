"""Says where the store is. Every command asks, so this file imports little."""

import os
import re
from collections.abc import Sequence

from gputop.base.paths import expanded_path, xdg_folder

SYSTEM_STORE = "/var/lib/gputop"
MARKER, HISTORY = "gputop-store.json", "history"


def own_store(flag: str | None, configured: str | None) -> str:
    return _chosen(flag, configured) or os.path.join(xdg_folder("XDG_STATE_HOME", "~/.local/state"), "gputop")


def stores_to_read(flags: Sequence[str], configured: str | None) -> list[str]:
    """Returns the stores that the user has named, or else their own and the system's."""
    if flags:
        return [expanded_path(flag) for flag in flags]
    return [own_store(None, configured), *([] if _chosen(None, configured) else [SYSTEM_STORE])]


def host_folder(store: str, host: str) -> str:
    """Returns a safe path for any name of a host. The checksum keeps apart names that differ only in odd letters."""
    import zlib

    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", host[:60]).lstrip(".")
    return os.path.join(store, "hosts", f"{plain}-{zlib.crc32(host.encode()):08x}")


def _chosen(flag: str | None, configured: str | None) -> str | None:
    named = flag or os.environ.get("GPUTOP_STORE")
    return expanded_path(named) if named else configured
