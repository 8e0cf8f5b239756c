"""The Xids that a monitor has heard. The driver tells only those who listen at the time, so these are handed on."""

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.units import HOUR
from gputop.model import Gpu, Snapshot
from gputop.model.availability import with_free, without_free


class HeardXid(Struct, frozen=True, array_like=True):
    """An Xid event of one GPU, which counts until the time `until`."""

    uuid: str | None
    gpu_index: int
    xid: int
    until: float

    def is_of(self, gpu: Gpu) -> bool:
        """Goes by the UUID, since a container numbers its GPUs anew. The index is for a lost GPU, which has none."""
        return self.uuid == gpu.uuid if self.uuid and gpu.uuid else self.gpu_index == gpu.index


def heard_by(snapshot: Snapshot, earlier: tuple[HeardXid, ...], next_due: float) -> tuple[HeardXid, ...]:
    """Adds a snapshot's Xids. Each counts for an hour, and after that until `next_due` for as long as it is listed."""
    now = snapshot.time.timestamp()
    heard = [each for each in earlier if each.until > now]
    for gpu in snapshot.gpus:
        for xid in gpu.xids or ():
            same = [each for each in heard if each.xid == xid and each.is_of(gpu)]
            until = max(next_due, *(each.until for each in same)) if same else now + HOUR
            heard = [*(each for each in heard if each not in same), HeardXid(gpu.uuid, gpu.index, xid, until)]
    return tuple(heard)


def with_xids(snapshot: Snapshot, heard: tuple[HeardXid, ...]) -> Snapshot:
    """Returns the snapshot with these Xids beside its own. They may keep a GPU from being free."""
    now = snapshot.time.timestamp()

    def told(gpu: Gpu) -> Gpu:
        if not (xids := {each.xid for each in heard if each.is_of(gpu) and each.until > now}):
            return gpu
        unavailable = {name: reason for name, reason in gpu.unavailable.items() if name != "xids"}
        return replace(without_free(gpu), xids=tuple(sorted(xids.union(gpu.xids or ()))), unavailable=unavailable)

    return with_free(replace(snapshot, gpus=tuple(map(told, snapshot.gpus)))) if heard else snapshot
