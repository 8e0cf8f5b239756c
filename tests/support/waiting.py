"""Waiting for something to become true."""

import time

# Only ever reached when a test fails, so it is generous to a loaded machine.
PATIENCE_SECONDS = 30


def wait_until(condition, describe=lambda: "the condition never held", *, seconds=PATIENCE_SECONDS, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(describe())
        time.sleep(pause)
    return result
