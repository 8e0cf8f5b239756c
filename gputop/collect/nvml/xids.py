"""Xid events, the driver's reports of faults. It keeps no history of them, so only those since our start are seen."""

import ctypes
import time

from gputop.base.units import HOUR
from gputop.collect.nvml.driver import NOT_SUPPORTED, Unavailable
from gputop.collect.nvml.readers import Device

MOST_AT_ONCE = 64


class XidWatch:
    def __init__(self) -> None:
        self._events: object = None
        self._failure: str | None = None
        self._last_seen: dict[int, float] = {}

    def recent(self, device: Device) -> tuple[int, ...]:
        """The distinct Xids of the last hour."""
        if self._events is None and self._failure is None:
            self._subscribe(device)
        if self._failure:
            raise Unavailable(self._failure)
        now = time.monotonic()
        for _ in range(MOST_AT_ONCE):
            try:
                self._last_seen[self._next(device)] = now
            except Unavailable:  # a timeout: there is no more
                break
        self._last_seen = {xid: seen for xid, seen in self._last_seen.items() if now - seen < HOUR}
        return tuple(sorted(self._last_seen))

    def _subscribe(self, device: Device) -> None:
        try:
            xid_events = device.driver.constant("EventTypeXidCriticalError")
            if not device.get("SupportedEventTypes") & xid_events:
                raise Unavailable(NOT_SUPPORTED)
            self._events = device.driver.call("EventSetCreate")
            device.driver.call("DeviceRegisterEvents", device.handle, xid_events, self._events)
        except Unavailable as failure:
            self._failure = failure.reason

    def _next(self, device: Device) -> int:
        """Directly, since the binding knows only the second version, which drivers before 450 lack."""
        function = "EventSetWait_v2" if device.driver.exports("EventSetWait_v2") else "EventSetWait"
        event = (ctypes.c_uint64 * 8)()  # the device, the event's type, its data, and room for later fields
        device.driver.call_directly(function, self._events, event, 0)
        return int(event[2])
