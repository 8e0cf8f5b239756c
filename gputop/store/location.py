"""Where the store is. Every command asks, so this loads little."""

import os
import re
import zlib

SYSTEM_STORE = "/var/lib/gputop"
MARKER = "gputop-store.json"


def own_store(flag: str | None, configured: str | None) -> str:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.path.expanduser(_chosen(flag, configured) or os.path.join(state, "gputop"))


def stores_to_read(flag: str | None, configured: str | None) -> list[str]:
    """The best first. One that the user has named never gives way to the system's."""
    return [own_store(flag, configured), *([] if _chosen(flag, configured) else [SYSTEM_STORE])]


def host_folder(store: str, host: str) -> str:
    """A host's name is other people's text, and the checksum keeps apart those that differ only in odd letters."""
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", host[:60]).lstrip(".")
    return os.path.join(store, "hosts", f"{plain}-{zlib.crc32(host.encode()):08x}")


def history_file(store: str, host: str) -> str:
    return os.path.join(host_folder(store, host), "history")


def _chosen(flag: str | None, configured: str | None) -> str | None:
    return flag or os.environ.get("GPUTOP_STORE") or configured
