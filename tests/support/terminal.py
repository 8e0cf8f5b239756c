"""Runs a command on a pseudo-terminal, and keeps the screen that a user would see."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
from contextlib import suppress
from copy import copy

import pyte

from tests.support.waiting import wait_until

ENTER, ESCAPE, TAB, CTRL_C, CTRL_L, CTRL_Z = "\r", "\x1b", "\t", "\x03", "\x0c", "\x1a"
UP, DOWN, HOME, END, PAGE_UP, PAGE_DOWN = "\x1b[A", "\x1b[B", "\x1b[H", "\x1b[F", "\x1b[5~", "\x1b[6~"
F9 = "\x1b[20~"
LEFT_BUTTON, WHEEL_UP, WHEEL_DOWN = 0, 64, 65

WRAPPING, CURSOR, OTHER_SCREEN = 7, 25, 1049
PRIVATE_MODE = re.compile(rb"\x1b\[\?(\d+)([hl])")
FILLER = b"\0"


class Screen(pyte.Screen):
    """pyte has no other screen. A shell's prompt would land in the dashboard's last frame, and might wrap there."""

    _shell_screen = None

    def set_mode(self, *modes, private=False):
        super().set_mode(*modes, private=private)
        if private and OTHER_SCREEN in modes:
            self._shell_screen = copy(self.buffer), self.cursor.x, self.cursor.y
            self.buffer.clear()

    def reset_mode(self, *modes, private=False):
        super().reset_mode(*modes, private=private)
        if private and OTHER_SCREEN in modes and self._shell_screen:
            self.buffer, self.cursor.x, self.cursor.y = self._shell_screen


class Terminal:
    """Output is read only during `read` and the waits. Unless `controlling`, a hang-up sends no SIGHUP."""

    def __init__(self, argv, *, columns=80, rows=24, controlling=True, prepare=lambda: None, **popen_options):
        def take_terminal():
            if controlling:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            prepare()

        self.raw = b""
        self._screen = Screen(columns, rows)
        self._parser = pyte.ByteStream(self._screen)
        self._parsed = 0
        self._near_end, far_end = os.openpty()
        self._device = os.ttyname(far_end)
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

    def fileno(self):
        return self._near_end

    @property
    def screen(self):
        """Parsed only when it is looked at, since that is slow enough to disturb a benchmark."""
        self._parser.feed(self.raw[self._parsed :])
        self._parsed = len(self.raw)
        return self._screen

    @property
    def lines(self):
        return [line.rstrip() for line in lines_of(self.screen)]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def highlighted(self):
        """The text in reverse video."""
        return "".join(cell.data for y in range(self.screen.lines) for cell in self.cells(y) if cell.reverse)

    def cells(self, y):
        screen = self.screen
        return [screen.buffer[y][x] for x in range(screen.columns)]

    def position_of(self, text):
        """The column and line at which the text first stands, from 0."""
        places = [(line.index(text), y) for y, line in enumerate(self.lines) if text in line]
        assert places, f"no {text!r} in:\n{self.text}"
        return places[0]

    @property
    def switched_modes(self):
        """The private modes that are not as a shell expects them: the other screen, the mouse, and so on."""
        last = {int(mode): switch == b"h" for mode, switch in PRIVATE_MODE.findall(self.raw)}
        return {mode for mode, is_on in last.items() if is_on != (mode in (WRAPPING, CURSOR))}

    def assert_clean(self):
        assert self.modes_are_restored
        assert not self.switched_modes
        assert self.screen.cursor.attrs == self.screen.default_char

    @property
    def modes_are_restored(self):
        return termios.tcgetattr(self._near_end) == self._modes_at_start

    def type(self, keys):
        os.write(self._near_end, keys if isinstance(keys, bytes) else keys.encode())

    def mouse(self, button, x, y):
        release = f"\x1b[<{button};{x + 1};{y + 1}m" if button == LEFT_BUTTON else ""
        self.type(f"\x1b[<{button};{x + 1};{y + 1}M{release}")

    def click(self, text):
        self.mouse(LEFT_BUTTON, *self.position_of(text))

    def paste(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")

    def print(self, text):
        """Writes over the screen from the far end, as `wall` does."""
        with open(os.open(self._device, os.O_WRONLY | os.O_NOCTTY), "w") as far_end:
            far_end.write(text)

    def stall(self):
        """Fills the link, so that writing blocks until the next `read`."""
        with open(os.open(self._device, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb") as far_end:
            # The kernel moves bytes on to a second buffer in its own time, which makes room again.
            while select.select([], [far_end], [], 0.2)[1]:
                with suppress(BlockingIOError):
                    while True:
                        os.write(far_end.fileno(), FILLER * 256)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._near_end, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def read(self):
        """Takes in what has been written so far, and returns it."""
        start = len(self.raw)
        while self._near_end is not None and select.select([self._near_end], [], [], 0)[0]:
            try:
                self.raw += os.read(self._near_end, 65536).replace(FILLER, b"")
            except OSError:  # how Linux says that the far end is closed
                break
        return self.raw[start:]

    def wait_until(self, condition):
        def holds():
            self.read()
            return condition()

        return wait_until(holds, lambda: f"gave up waiting (status {self.process.poll()}):\n{self.text}")

    def wait_for(self, *texts):
        self.wait_until(lambda: all(text in self.text for text in texts))

    def wait_for_no(self, text):
        self.wait_until(lambda: text not in self.text)

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None)
        self.read()
        return self.process.returncode

    def hang_up(self):
        if self._near_end is not None:
            os.close(self._near_end)
            self._near_end = None


def lines_of(screen):
    """pyte's own `display` fails on half of a wide letter, which a line has while it is being overwritten."""
    return ["".join(screen.buffer[y][x].data for x in range(screen.columns)) for y in range(screen.lines)]
