"""Which GPUs a request gets. It is pure: the claims and the queue are in the snapshot."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from gputop.base.units import MIB
from gputop.collect.claim_sockets import UUID, Entry
from gputop.model import Claimant, Gpu, Snapshot, Waiter
from gputop.model.availability import CudaDevice, cuda_devices, obstacle
from gputop.model.health import is_out_of_service
from gputop.model.visibility import is_ambiguous, visible

UNKNOWN_ORDER = "the indices in your CUDA_VISIBLE_DEVICES may or may not mean it"

Links = Mapping[int, set[str]]
"""For GPUs by their index, the bus ids at the far ends of their NVLinks."""


class Request(NamedTuple):
    """A request for GPUs, which are wanted whole unless it has a `size`.

    `inherited` is the caller's CUDA_VISIBLE_DEVICES, and `order` its CUDA_DEVICE_ORDER. `model` is a part of the name
    that the GPUs must have.
    """

    gpu_count: int = 1
    size: int | None = None
    inherited: str | None = None
    order: str | None = None
    by_index: bool = False
    model: str | None = None


class Choice(NamedTuple):
    """The devices that a request gets, if it is met, and why each cannot be had, or None if it can."""

    devices: list[CudaDevice]
    obstacles: list[tuple[CudaDevice, str | None]]


def choose(request: Request, snapshot: Snapshot, links: Links | None = None) -> Choice:
    """Chooses the best devices that are left once all waiters in the snapshot have been served."""
    devices, held_back, _ = _after_the_queue(snapshot)
    obstacles = [
        (device, _why_never(request, device, snapshot) or obstacle(device, request.size) or held_back.get(device.uuid))
        for device in devices
    ]
    usable = [device for device, reason in obstacles if reason is None]
    return Choice(_best(usable, request.gpu_count, links or {}, snapshot.gpus), obstacles)


def setting_for(devices: Iterable[CudaDevice], *, by_index: bool) -> str:
    """Returns the value for CUDA_VISIBLE_DEVICES."""
    return ",".join(str(device.gpu.index) if by_index else device.uuid for device in devices)


def _why_never(request: Request, device: CudaDevice, snapshot: Snapshot) -> str | None:
    """Says why no wait would make the device suit the request, if that is so."""
    if request.model and request.model.casefold() not in (device.gpu.name or "").casefold():
        return f"its name is {device.gpu.name or 'not known'}"
    if request.inherited is not None:
        if is_ambiguous(request.inherited, request.order, snapshot.gpus):
            return UNKNOWN_ORDER
        given = visible(request.inherited, snapshot.gpus)
        if not any(each.gpu.index == device.gpu.index and each.mig in (None, device.mig) for each in given):
            return "it is outside your CUDA_VISIBLE_DEVICES"
    if device.mig and request.by_index:
        return "a MIG device has no index"
    if device.mig and request.gpu_count > 1:
        return "CUDA can use a MIG device only by itself"
    if not re.fullmatch(UUID, device.uuid, re.ASCII):
        return obstacle(device, request.size) or "its UUID cannot be read"
    if request.size and device.capacity is not None and request.size > device.capacity:
        return "it is too small"
    return None


def may_come_free(request: Request, device: CudaDevice, snapshot: Snapshot, own: Sequence[Entry]) -> bool:
    """Says whether waiting may help. `own` are the claims of the waiter and its ancestors, which outlast the wait."""
    if _why_never(request, device, snapshot) or is_out_of_service(device.gpu):
        return False
    held = [entry.mib * MIB for entry in own if entry.uuid == device.uuid]
    return not held or bool(request.size and all(held) and sum(held) + request.size <= (device.capacity or 0))


def is_in_doubt(gpu: Gpu) -> bool:
    """Says whether a GPU gives no answer, although the driver does not say that it is gone."""
    is_nameless = gpu.uuid is None and gpu.state != "lost"
    return is_nameless or (gpu.state == "lost" and gpu.unavailable.get("memory_used_bytes") == "unknown-error")


def served_now(snapshot: Snapshot) -> list[Waiter]:
    """Returns the waiters whose GPUs are there for them to take."""
    return _after_the_queue(snapshot)[2]


def _after_the_queue(snapshot: Snapshot) -> tuple[list[CudaDevice], dict[str, str], list[Waiter]]:
    """Returns the devices after the waiters have claimed, why some are held back, and the waiters who are served.

    A waiter that cannot be served now holds back all that it could use.
    """
    devices = cuda_devices(snapshot.gpus)
    held_back: dict[str, str] = {}
    served = []
    for waiter in snapshot.waiters:
        if waiter.suspended or held_back.keys() >= set(waiter.uuids):
            continue
        suitable = (device for device in devices if device.uuid in waiter.uuids and device.uuid not in held_back)
        usable = [device for device in suitable if obstacle(device, waiter.memory_bytes) is None]
        if taken := {device.uuid for device in _best(usable, waiter.gpu_count, {})}:
            devices = [_claimed(device, waiter) if device.uuid in taken else device for device in devices]
            served.append(waiter)
        else:
            held_back = dict.fromkeys(waiter.uuids, f"pid {waiter.pid} ({waiter.user}) waits for it") | held_back
    return devices, held_back, served


def _claimed(device: CudaDevice, waiter: Waiter) -> CudaDevice:
    mig_uuid = device.mig.uuid if device.mig else None
    claim = Claimant(pid=waiter.pid, user=waiter.user, mig_uuid=mig_uuid, memory_bytes=waiter.memory_bytes)
    return replace(device, gpu=replace(device.gpu, claims=(*device.gpu.claims, claim)))


def _best(usable: list[CudaDevice], count: int, links: Links, gpus: Sequence[Gpu] = ()) -> list[CudaDevice]:
    if len(usable) < count:
        return []
    emptiest = sorted(usable, key=lambda device: (round(device.fullness, 3), -(device.spare or 0)))
    if not any(links.values()):
        return sorted(emptiest[:count], key=lambda device: device.gpu.index)

    bus_ids = {(gpu.bus_id or "").upper() for gpu in gpus}

    def joined(pairs: Iterable[tuple[CudaDevice, CudaDevice]]) -> int:
        return sum(_are_joined(one, other, links, bus_ids) for one, other in pairs)

    def grown_from(first: CudaDevice) -> list[CudaDevice]:
        group = [first]
        while len(group) < count:
            others = (device for device in emptiest if device not in group)
            group.append(max(others, key=lambda device: joined((device, member) for member in group)))
        return group

    best = max(map(grown_from, emptiest), key=lambda group: joined(combinations(group, 2)))
    return sorted(best, key=lambda device: device.gpu.index)


def _are_joined(one: CudaDevice, other: CudaDevice, links: Links, gpus: set[str]) -> bool:
    """Says whether NVLink joins them: directly, or by a switch, which is a shared end that is none of the `gpus`."""
    ours, theirs = (links.get(device.gpu.index, set()) for device in (one, other))
    return (other.gpu.bus_id or "").upper() in ours or bool((ours & theirs) - gpus)
