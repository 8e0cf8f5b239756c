"""What a running recorder knows, left where a command that has just started can pick it up.

It is only a cache: whatever does not decode is ignored, so it is no part of the store's format.
"""

import os
import time
from contextlib import suppress

from gputop.base.units import MIB
from gputop.collect.proc.procfs import host_name
from gputop.history import History
from gputop.store.location import history_file, stores_to_read

LARGEST_FILE = 32 * MIB


def packed_history(history: History) -> bytes:
    import msgspec

    return msgspec.msgpack.encode(history._replace(recent=(), departed={}, verdicts=dict(history.verdicts)))


def history_of_recorder(flag: str | None, configured: str | None) -> History | None:
    """That of a recorder that runs on this machine now, be it the user's or the system's."""
    for path in (history_file(store, host_name()) for store in stores_to_read(flag, configured)):
        if os.path.exists(path) and (history := _unpacked(path)) and history.reaches(time.time()):
            return history
    return None


def _unpacked(path: str) -> History | None:
    import msgspec

    with suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        history = msgspec.msgpack.decode(file.read(LARGEST_FILE), type=History)
        return history if history.interval > 0 else None
    return None
