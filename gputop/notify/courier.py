"""Delivers events on a thread of its own, so that a slow or dead receiver holds nothing up."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from gputop.monitor.events import Event
from gputop.notify.channels import Undelivered

PAUSES = (0.5, 2, 5)
MOST_WAITING = 200
LAST_WAIT_SECONDS = 12


class Channel(Protocol):
    name: str

    def deliver(self, event: Event) -> None: ...


class Courier:
    """Each channel gets the events in order. `complain` hears of each that is given up."""

    def __init__(self, channels: Sequence[Channel], complain: Callable[[str], object]) -> None:
        self._complain = complain
        self._rounds: list[tuple[Channel, queue.Queue[Event | None], threading.Thread]] = []
        for channel in channels:
            waiting: queue.Queue[Event | None] = queue.Queue()
            thread = threading.Thread(target=self._deliver_all, args=(channel, waiting), daemon=True)
            self._rounds.append((channel, waiting, thread))
            thread.start()

    def send(self, event: Event) -> None:
        """Behind a receiver that stays dead, the oldest gives way."""
        for _, waiting, _ in self._rounds:
            if waiting.qsize() >= MOST_WAITING:
                with suppress(queue.Empty):
                    waiting.get_nowait()
            waiting.put(event)

    def close(self) -> None:
        """Waits a little for what is still out."""
        deadline = time.monotonic() + LAST_WAIT_SECONDS
        for _, waiting, _ in self._rounds:
            waiting.put(None)
        for channel, _, thread in self._rounds:
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self._complain(f"the {channel.name} was still under way after {LAST_WAIT_SECONDS} s")

    def _deliver_all(self, channel: Channel, waiting: "queue.Queue[Event | None]") -> None:
        while (event := waiting.get()) is not None:
            self._deliver(channel, event)

    def _deliver(self, channel: Channel, event: Event) -> None:
        for pause in (*PAUSES, None):
            try:
                channel.deliver(event)
            except Undelivered as failure:
                if pause is None or not failure.may_pass:
                    self._complain(f"the {channel.name} for `{event.kind}` failed: {failure}")
                    return
                time.sleep(pause)
            else:
                return
