"""Memory that others cannot have: none left, held by nobody, or held by a context that does nothing."""

from collections.abc import Iterator

from gputop.base.text import listed
from gputop.base.units import MIB, mebibytes
from gputop.findings.limits import Limits
from gputop.findings.pools import Holding, Pool, holdings, indices, pools, where_held
from gputop.findings.tensorflow import LEAST_SHARE, is_default_claim
from gputop.findings.trends import idle_holdings
from gputop.findings.wording import gpus_text, step, steps, who
from gputop.history import GAP, History
from gputop.model import Finding, Gpu, Process, Snapshot
from gputop.model.availability import unexplained_bytes

# A bare context, and one with all of PyTorch's kernels as before CUDA 11.7, with how much more must be held elsewhere.
CONTEXT_SIZES = ((640 * MIB, 1.5), (1100 * MIB, 8))
SYSTEM_MANAGED = ("GH200", "GB200", "GB300")  # the OS keeps its own pages in their memory
MOST_NAMED = 4


def no_headroom(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """Only beside waste: a GPU that is full of work is healthy."""
    if not (full := [pool for pool in pools(snapshot) if pool.free < _needed_to_start(pool.gpu)]):
        return
    suspects = holdings(snapshot, is_default_claim, LEAST_SHARE) + idle_holdings(snapshot, history, limits)
    for gpu in snapshot.gpus:
        for pool in (pool for pool in full if pool.gpu is gpu):
            wasters = [h.process for held in suspects for h in held if h.pool.gpu is gpu and h.pool.mig is pool.mig]
            if wasters or (unexplained_bytes(gpu) and not pool.mig):
                yield _no_headroom(pool, wasters)
                break


def _needed_to_start(gpu: Gpu) -> int:
    """About the size of a bare context, which grows with the chip."""
    generation = gpu.generation or 0
    return MIB * (150 if generation < 7 else 260 if generation == 7 else 420)


def _no_headroom(pool: Pool, wasters: list[Process]) -> Finding:
    largest = sorted(pool.processes, key=lambda process: -(process.gpu_memory_bytes or 0))[:MOST_NAMED]
    shares = [f"{who(p)} holds {mebibytes(p.gpu_memory_bytes)}." for p in largest if p.gpu_memory_bytes]
    unowned = [f"No visible process holds {mebibytes(size)}."] if (size := unexplained_bytes(pool.gpu)) else []
    only_guessed = wasters and not unowned and all(p.framework is None and p.sm_percent != 0 for p in wasters)
    return Finding(
        id="no-headroom",
        severity="info" if only_guessed else "warning",
        confidence="likely",
        gpus=(pool.gpu.index,),
        summary=f"Only {mebibytes(pool.free)} of {pool.label} are free, too little for another CUDA program to start.",
        evidence=(f"A CUDA process needs about {mebibytes(_needed_to_start(pool.gpu))} to start.", *shares, *unowned),
        fix=steps(
            step("TensorBoard needs no GPU. Start it without one:", "CUDA_VISIBLE_DEVICES= tensorboard --logdir logs"),
            f"For anything else, {who(wasters[0])} must first give memory back." if wasters else None,
        ),
    )


def unattributed_memory(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    suspects = [bystander.process for bystander in snapshot.bystanders if bystander.holds_gpu_files]
    named = listed(map(who, suspects[: 2 * MOST_NAMED]))
    for gpu in snapshot.gpus:
        if (size := unexplained_bytes(gpu)) and not any(chip in (gpu.name or "") for chip in SYSTEM_MANAGED):
            yield Finding(
                id="unattributed-memory",
                severity="warning",
                confidence="certain",
                gpus=(gpu.index,),
                summary=f"{mebibytes(size)} of GPU {gpu.index} are used by no process that can be seen from here.",
                evidence=(
                    f"{mebibytes(gpu.memory_used_bytes or 0)} are used, and the listed processes hold "
                    f"{mebibytes((gpu.memory_used_bytes or 0) - size)}.",
                    "The holder may be in another container, or be a child that has outlived its job and keeps the "
                    "dead parent's memory alive.",
                    f"Suspects, which have /dev/nvidia* open and are on no list: {named}."
                    if suspects
                    else "No process that you may look into has /dev/nvidia* open without being listed.",
                ),
                fix=steps(
                    step("See whether a suspect is a leftover, and end it if so:", _ps(suspects)) if suspects else None,
                    step("On the host, root can list every holder:", "sudo fuser -v /dev/nvidia*"),
                    "A container sees the processes of others only with --pid=host.",
                ),
            )


def _ps(processes: list[Process]) -> str:
    return f"ps -f -p {','.join(str(process.pid) for process in processes)}"


def stray_context(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """A job sits on GPUs that it does not use, and so makes them look taken."""
    for held in holdings(snapshot, lambda holding: holding.process.computes and holding.process.mps_role != "server"):
        if len(held) < 2:
            continue
        largest = max(holding.size for holding in held)
        if stray := [holding for holding in held if _is_bare(holding, largest, history)]:
            process, used = held[0].process, [holding for holding in held if holding not in stray]
            yield Finding(
                id="stray-context",
                severity="warning",
                confidence="likely",
                gpus=indices(stray),
                pid=process.pid,
                summary=f"{who(process)} works on {where_held(used)} but also sits on {where_held(stray)}, "
                f"where it holds {listed(mebibytes(holding.size) for holding in stray)} and runs nothing.",
                evidence=(
                    f"On {where_held(used)} it holds {listed(mebibytes(holding.size) for holding in used)}.",
                    "A process gets a context on each GPU that it touches, and TensorFlow touches all that it sees.",
                ),
                fix=_confinement(process, used),
            )


def _is_bare(holding: Holding, largest: int, history: History) -> bool:
    trace = history.of_process(holding.pool.gpu, holding.process).sm
    # Where the process's own share is unknown, only an idle GPU shows that it runs nothing.
    load = holding.pool.gpu.utilization_percent if holding.process.sm_percent is None else holding.process.sm_percent
    has_worked = load != 0 or set(trace) - {0, GAP}
    return not has_worked and any(
        holding.size <= most and holding.size * times <= largest for most, times in CONTEXT_SIZES
    )


def _confinement(process: Process, used: list[Holding]) -> str:
    uuids = [(holding.pool.mig or holding.pool.gpu).uuid or "" for holding in used]
    by_index = f"export CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={','.join(map(str, indices(used)))}"
    can_paste = all(uuid.replace("-", "").isalnum() for uuid in uuids)
    rank = step(
        "In a distributed job, have each rank choose its GPU before any other CUDA call, and load to the CPU:",
        'torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))',
        'state = torch.load(path, map_location="cpu")',
    )
    return steps(
        step(f"Start it so that it sees only {gpus_text(indices(used))}, numbered from 0 in its code:", by_index),
        step("Or by UUID:", f"export CUDA_VISIBLE_DEVICES={','.join(uuids)}") if can_paste else None,
        rank if process.launcher_pid and process.framework in ("pytorch", None) else None,
    )
