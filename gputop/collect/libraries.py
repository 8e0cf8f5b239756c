"""The files that a process has loaded. Finding them is most of the cost of a snapshot."""

import ctypes
import errno
import fcntl
import struct
from collections.abc import Iterator
from contextlib import suppress

PROCMAP_QUERY = 0xC0686611
QUERY = struct.Struct("=9Q4I2Q")  # struct procmap_query
END_FIELD = 4
NEXT_EXECUTABLE_FILE = 0x04 | 0x10 | 0x20
LONGEST_PATH = 4096


def loaded_files(pid: int) -> bytes:
    """Lines that end in a path, to be searched as one string. Empty if the process is closed to us."""
    try:
        with open(f"/proc/{pid}/maps", "rb", buffering=0) as maps:
            with suppress(OSError):
                # The short way is trusted where it finds CUDA. An emulator maps no library as executable.
                if b"/libcuda.so" in (files := b"\n".join(_executable_files(maps.fileno()))):
                    return files
            return maps.readall()
    except OSError:
        return b""


def _executable_files(maps: int) -> Iterator[bytes]:
    """From Linux 6.11, the kernel can skip a job's thousands of other mappings in place of printing them."""
    name, address = ctypes.create_string_buffer(LONGEST_PATH), 0
    while True:
        query = QUERY.pack(
            QUERY.size, NEXT_EXECUTABLE_FILE, address, *[0] * 8, LONGEST_PATH, 0, ctypes.addressof(name), 0
        )
        try:
            address = QUERY.unpack(fcntl.ioctl(maps, PROCMAP_QUERY, query))[END_FIELD]
        except OSError as error:
            if error.errno == errno.ENOENT:
                return
            raise
        yield name.value
