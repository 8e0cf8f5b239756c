"""Reads a GPU's performance counters (GPM), which give means over the time between two samples."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_double, c_uint
from typing import Any

from gputop.collect.nvml.driver import NEEDS_TWO, NOT_SUPPORTED, Driver, Unavailable
from gputop.collect.nvml.readers import Device

SHORTEST_SPAN_SECONDS = 0.15  # over less than 0.1 s, the counters give zeros and call it success


class Counters:
    """Some of one GPU's counters, chosen by NVML's numbers for them. A card may claim to have them and then fail.

    With a `gpu_instance_id`, they are those of that part of a GPU in MIG mode.
    """

    def __init__(self, metric_ids: Sequence[int], gpu_instance_id: int | None = None) -> None:
        self._ids = metric_ids
        self._instance = gpu_instance_id
        self._is_supported: bool | None = None
        self._samples: list[Any] = []
        self._query: Any = None
        self._answers: dict[int, tuple[c_uint, c_double]] = {}
        self._sampled_at: float | None = None
        self._latest: dict[int, float] | None = None

    def read(self, device: Device) -> dict[int, float]:
        """Returns the means since the last call, without those that the card lacks. Raises `Unavailable`."""
        if self._is_supported is None:
            self._is_supported = bool(device.driver.call("GpmQueryDeviceSupport", device.handle).isSupportedDevice)
        if not self._is_supported:
            raise Unavailable(NOT_SUPPORTED)
        if self._sampled_at is None or time.monotonic() - self._sampled_at >= SHORTEST_SPAN_SECONDS:
            device.attempt(self._take_sample)
        if self._latest is None:
            raise Unavailable(NEEDS_TWO)
        return self._latest

    def close(self, driver: Driver) -> None:
        with suppress(Unavailable):
            while self._samples:
                driver.call("GpmSampleFree", self._samples.pop())

    def _take_sample(self, device: Device) -> None:
        driver, has_earlier = device.driver, self._sampled_at is not None
        self._sampled_at = self._latest = None  # a failure spoils the pair
        self._samples = self._samples[::-1] or [driver.call("GpmSampleAlloc") for _ in range(2)]
        if self._instance is None:
            driver.call("GpmSampleGet", device.handle, self._samples[1])
        else:
            driver.call("GpmMigSampleGet", device.handle, self._instance, self._samples[1])
        self._sampled_at = time.monotonic()
        if has_earlier:
            self._latest = self._means(driver)

    def _means(self, driver: Driver) -> dict[int, float]:
        if self._query is None:
            query = driver.binding.c_nvmlGpmMetricsGet_t(driver.constant("GPM_METRICS_GET_VERSION"), len(self._ids))
            for metric_id, metric in zip(self._ids, query.metrics, strict=False):
                metric.metricId = metric_id
                self._answers[metric_id] = _view(metric, "nvmlReturn", c_uint), _view(metric, "value", c_double)
            self._query = query
        self._query.sample1, self._query.sample2 = self._samples
        driver.call("GpmMetricsGet", self._query)
        values = {metric_id: mean.value for metric_id, (code, mean) in self._answers.items() if not code.value}
        return {metric_id: value for metric_id, value in values.items() if 0 <= value < math.inf}


def _view(structure: Any, field: str, kind: Any) -> Any:
    """One field of a structure of the binding's, as a plain C value in the same memory. Its own are slow to read."""
    return kind.from_buffer(structure, getattr(type(structure), field).offset)
