"""The file in which a running recorder leaves its `History`, so that a command that has just started can go on from it.

It is only a cache: whatever does not decode is ignored, so it is no part of the store's format. A recorder may still
run an older release, though, and only it knows the Xids. So the records are arrays, and a new field goes at their end.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gputop.base.units import MIB
from gputop.collect.proc.procfs import host_name
from gputop.past.store import location
from gputop.trends import History

LARGEST_FILE = 32 * MIB


def packed_history(history: History) -> bytes:
    return msgspec.msgpack.encode(replace(history, recent=(), departed={}, verdicts=dict(history.verdicts)))


def history_of_recorder(flags: Sequence[str], configured: str | None, *, with_endings: bool = False) -> History | None:
    """Returns the history of a recorder that runs on this machine now: the user's, or else the system's.

    It has the Xids of both, since one may have been listening for longer. Endings come from logs, so they are only
    for a caller that may read those itself.
    """
    # Without a store, no folder is named, which spares loading zlib.
    stores = filter(os.path.isdir, dict.fromkeys([*location.stores_to_read(flags, configured), location.SYSTEM_STORE]))
    found = (_unpacked(os.path.join(location.host_folder(store, host_name()), location.HISTORY)) for store in stores)
    if not (running := [history for history in found if history and history.reaches(time.time())]):
        return None
    xids = tuple(xid for history in running for xid in history.xids)
    return replace(running[0], xids=xids, ended_jobs=running[0].ended_jobs if with_endings else ())


def _unpacked(path: str) -> History | None:
    with suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        history = msgspec.msgpack.decode(file.read(LARGEST_FILE), type=History)
        return history if history.interval > 0 else None
    return None
