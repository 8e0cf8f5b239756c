"""Reading gputop's JSON. Every document that a test sees has passed the shipped schema."""

import functools
import json
import queue
import threading
from importlib import resources

import jsonschema

from tests.support.waiting import PATIENCE_SECONDS, wait_until


@functools.cache
def validator():
    schema = json.loads(resources.files("gputop").joinpath("snapshot.schema.json").read_text())
    return jsonschema.validators.validator_for(schema)(schema)


def parse(document):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    snapshot = json.loads(document, parse_constant=refuse)
    validator().validate(snapshot)
    return snapshot


def processes(snapshot, gpu=0):
    """One GPU's processes by pid."""
    rows = snapshot["gpus"][gpu]["processes"]
    by_pid = {row["pid"]: row for row in rows}
    assert len(by_pid) == len(rows), f"a process is listed twice: {rows}"
    return by_pid


def findings(snapshot, finding_id):
    return [finding for finding in snapshot["findings"] if finding["id"] == finding_id]


class Stream:
    """The documents of a running `gputop --json`."""

    def __init__(self, process):
        self.process = process
        self.latest = None
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def next(self):
        line = self._lines.get(timeout=PATIENCE_SECONDS)
        assert line, f"the stream ended: {self.process.stderr.read()}"
        self.latest = parse(line)
        return self.latest

    def until(self, condition):
        wait_until(lambda: condition(self.next()), lambda: f"never came; the last snapshot was {self.latest}")
        return self.latest

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put("")


def by_host(output):
    """The documents of `--once --json` for several hosts, in their order."""
    return {snapshot["host"]: snapshot for snapshot in map(parse, output.splitlines())}


def why_unreadable(snapshot):
    assert snapshot["gpus"] == []
    [finding] = findings(snapshot, "source-unreadable")
    return finding["summary"]
