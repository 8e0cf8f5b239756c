"""Runs a command on a pseudo-terminal, and keeps the screen that a user would see."""

import fcntl
import os
import select
import struct
import subprocess
import termios

import pyte

from tests.support.waiting import wait_until

ENTER, ESCAPE, CTRL_C, CTRL_Z = "\r", "\x1b", "\x03", "\x1a"
UP, DOWN, HOME, END, PAGE_UP, PAGE_DOWN = "\x1b[A", "\x1b[B", "\x1b[H", "\x1b[F", "\x1b[5~", "\x1b[6~"


class Terminal:
    """Output is read only during `read` and the waits, so a test stalls the link by calling neither."""

    def __init__(self, argv, *, columns=80, rows=24, prepare=lambda: None, **popen_options):
        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            prepare()

        self.raw = b""
        self.screen = pyte.Screen(columns, rows)
        self._parser = pyte.ByteStream(self.screen)
        self._near_end, far_end = os.openpty()
        self.resize(columns, rows)
        self._modes_at_start = termios.tcgetattr(self._near_end)
        self.process = subprocess.Popen(
            argv,
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            start_new_session=True,
            preexec_fn=take_terminal,
            **popen_options,
        )
        os.close(far_end)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def modes_are_restored(self):
        return termios.tcgetattr(self._near_end) == self._modes_at_start

    def type(self, keys):
        os.write(self._near_end, keys if isinstance(keys, bytes) else keys.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._near_end, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def read(self):
        """Takes in what has been written so far, and returns it."""
        start = len(self.raw)
        while self._near_end is not None and select.select([self._near_end], [], [], 0)[0]:
            try:
                self.raw += os.read(self._near_end, 65536)
            except OSError:  # how Linux says that the far end is closed
                break
        self._parser.feed(self.raw[start:])
        return self.raw[start:]

    def wait_until(self, condition):
        def holds():
            self.read()
            return condition()

        return wait_until(holds, lambda: f"gave up waiting (status {self.process.poll()}):\n{self.text}")

    def wait_for(self, *texts):
        self.wait_until(lambda: all(text in self.text for text in texts))

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None)
        self.read()
        return self.process.returncode

    def hang_up(self):
        if self._near_end is not None:
            os.close(self._near_end)
            self._near_end = None
