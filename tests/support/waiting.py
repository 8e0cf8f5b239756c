"""Waiting for something to become true."""

import time

# Only ever reached when a test fails, so it is generous to a loaded machine.
PATIENCE_SECONDS = 30


def wait_until(condition, describe=lambda: "the condition never held"):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(describe())
        time.sleep(0.01)
    return result
