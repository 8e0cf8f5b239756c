"""A long recording, and what it costs to play."""

import json
import re
import time
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

from benchmarks.measures import WINDOW, read_next, wait_for_output
from tests.support.machine import end_group

DIFFERENT_SNAPSHOTS = 10
TO_TOP_SPEED = "+" * 8
LONGEST_PLAY_SECONDS = 900


def demo_lines(machine):
    return machine.run("--demo", "--json", "--count", DIFFERENT_SNAPSHOTS, "--interval", 0.1).stdout.splitlines()


def write_recording(path, lines, length):
    """The lines over and over, one a second."""
    stamps = [json.loads(line)["time"] for line in lines]
    start = datetime.fromisoformat(stamps[0])
    with path.open("w") as recording:
        for second, (line, stamp) in zip(range(length), cycle(zip(lines, stamps, strict=True))):
            moment = start + timedelta(seconds=second)
            print(line.replace(stamp, moment.isoformat(timespec="milliseconds"), 1), file=recording)
    return path


def seconds_to_first_screen(machine, recording):
    terminal = machine.terminal("--replay", recording, **WINDOW)
    start = time.perf_counter()
    wait_for_output(terminal, "GiB")
    seconds = time.perf_counter() - start
    end_group(terminal.process)
    return seconds


def peak_mib_of_playing(machine, recording):
    terminal = machine.terminal("--replay", recording, **WINDOW)
    terminal.wait_for("REPLAY")
    terminal.type(TO_TOP_SPEED)
    deadline = time.monotonic() + LONGEST_PLAY_SECONDS
    while "REPLAY END" not in terminal.lines[0]:
        assert time.monotonic() < deadline, f"it never came to the end:\n{terminal.text}"
        read_next([terminal], deadline)
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024
