"""How GPUs are joined to each other."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from gputop.collect.nvml.driver import Driver, Unavailable, text_of
from gputop.collect.nvml.readers import Device
from gputop.collect.task import Task

MOST_NVLINKS = 36


def nvlink_ends(device: Device) -> list[str]:
    """For each active link, the bus id of the GPU or switch at its far end."""
    ends = []
    for link in range(MOST_NVLINKS):
        with suppress(Unavailable):  # the numbers have gaps
            if device.get("NvLinkState", link):
                ends.append(text_of(device.get("NvLinkRemotePciInfo", link).busId).upper())
    return ends


def common_ancestors(indices: Iterable[int], device: Device) -> dict[int, int]:
    """By the index of each other GPU, how far up the PCIe tree the two meet."""
    levels = {}
    for index in indices:
        with suppress(Unavailable):
            other = Device.at(device.driver, index).handle
            levels[index] = device.driver.call("DeviceGetTopologyCommonAncestor", device.handle, other)
    return levels


def nvlink_neighbours(driver: Driver, indices: Iterable[int], deadline: float) -> dict[int, set[str]]:
    """The far ends of each GPU that answers in time."""

    def ends(index: int) -> set[str]:
        with suppress(Unavailable):
            return set(nvlink_ends(Device.at(driver, index)))
        return set()

    tasks = {index: Task(partial(ends, index)) for index in indices}
    return {index: task.result() for index, task in tasks.items() if task.wait(deadline)}
