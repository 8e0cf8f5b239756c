"""The rules for MPS's clients: one that is about to reach its memory limit, and a job that failed to become one."""

from collections.abc import Iterator, Sequence

from gputop.base.units import GIB, MIB, mebibytes
from gputop.findings.memory_use import MemoryUse, about, uses_by_job
from gputop.findings.mps import control_line, pipe_setting
from gputop.findings.reservations import grows_on_demand
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import gpus_text, quoted, step, steps, who, who_all
from gputop.model import Finding, Gpu, Process, Snapshot
from gputop.model.availability import is_occupant
from gputop.model.mps import (
    LIMIT_SLACK,
    MEMORY_LIMIT,
    PIPE_DIRECTORY,
    THREAD_LIMIT,
    memory_limits_in,
    own_memory_limit,
    own_thread_limit,
    pipe_directory,
)
from gputop.trends import History

NEAR_SHARE = 0.95
RAISE_SHARE = 0.5  # of its limit: the raise that is offered, if the card has so much to spare


@rule("mps-near-limit", rounds=(2, 3))
def mps_near_limit(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for uses in uses_by_job(snapshot, _is_near_limit):
        use = uses[0]
        process, own = use.process, own_memory_limit(use.process, use.device.gpu, snapshot.gpus)
        own_device = own[0] if own and own[1] == _limit(use) else None
        is_unseen = process.framework is None and process.is_closed_to_us
        origin = f"its {MEMORY_LIMIT}" if own_device else "the MPS daemon"
        yield Finding(
            id=mps_near_limit.id,
            severity="info" if is_unseen else "warning",
            confidence="possible" if is_unseen else "likely",
            **about(uses),
            summary=f"{who(process)} is near its MPS limit on {use.device.label}, and may soon run out of memory: "
            f"it holds {mebibytes(use.size)} of {mebibytes(_limit(use))}.",
            evidence=(
                f"The limit comes from {origin}, and holds although the card has {mebibytes(use.free)} free.",
                "Its libraries are closed to you, so it may be a pool that fills its limit on purpose."
                if is_unseen
                else "A job that has stopped growing, or that only caches what it has freed, can stay there.",
            ),
            fix=_near_limit_fix(use, own_device),
        )


def _limit(use: MemoryUse) -> int:
    return use.process.memory_limit_bytes or 0


def _is_near_limit(use: MemoryUse) -> bool:
    """A client that is far above its limit is evidently not held by it."""
    limit, process = _limit(use), use.process
    if not limit or process.ended or not NEAR_SHARE * limit <= use.size <= limit + LIMIT_SLACK:
        return False
    return grows_on_demand(process)


def _near_limit_fix(use: MemoryUse, own_device: str | None) -> str:
    """Offers a higher limit. `own_device` is the entry of its own setting that holds it, or None for the daemon's."""
    limit, less = _limit(use), "have it use less, as with a smaller batch."
    raised = min(int((1 + RAISE_SHARE) * limit), use.size + (use.device.spare or 0))
    if NEAR_SHARE * raised <= max(limit, use.size):
        return f"The card has no room for a higher limit, so {less}"
    if own_device is None:
        return (
            "The daemon's owner can raise its limit with `set_device_pinned_mem_limit`, which counts once the job is "
            f"restarted. {MEMORY_LIMIT} can only lower it. Or {less}"
        )
    entries = dict(memory_limits_in(use.process)) | {own_device: raised}
    value = ",".join(f"{device}={_size_setting(size)}" for device, size in entries.items())
    advice = "Restart it with a higher limit. If the daemon has a lower one, that still counts:"
    return steps(step(advice, f"export {MEMORY_LIMIT}={value}"), f"Or {less}")


def _size_setting(size: int) -> str:
    return f"{size // MIB}M" if size % GIB else f"{size // GIB}G"


@rule("mps-bypassed", rounds=(3, 2))
def mps_bypassed(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    """Finds a job that runs outside MPS, as CUDA silently lets one that cannot reach the daemon."""
    servers = {gpu.index: [p for p in gpu.processes or () if p.mps_role == "server"] for gpu in snapshot.gpus}

    def servers_beside(gpu: Gpu, process: Process) -> list[Process]:
        return [server for server in servers[gpu.index] if server.mig_uuid == process.mig_uuid and not server.ended]

    for job in snapshot.jobs if any(servers.values()) else snapshot.jobs_where(_limit_settings):
        outside = [
            (gpu, process)
            for gpu, process in job.placements
            if (servers_beside(gpu, process) or _limit_settings(process)) and _is_no_client(gpu, process)
        ]
        if outside:
            yield _bypassed(outside, servers_beside(*outside[0]))


def _is_no_client(gpu: Gpu, process: Process) -> bool:
    """Whether it is known to compute outside MPS. A process without a name may itself be a server."""
    if process.mps_role or gpu.processes_partial or process.name is None or not is_occupant(process):
        return False
    roles = [each for each in gpu.processes or () if each.mps_role]
    # A server that works has clients, so a driver that marks none may list them as plain processes.
    has_unmarked_clients = any(each.sm_percent for each in roles) and all(each.mps_role == "server" for each in roles)
    return bool(process.sm_percent) or not has_unmarked_clients


def _limit_settings(process: Process) -> list[str]:
    """The names of its settings that ask MPS for a limit."""
    if process.settings.keys().isdisjoint((THREAD_LIMIT, MEMORY_LIMIT)):
        return []
    limits = {THREAD_LIMIT: own_thread_limit(process), MEMORY_LIMIT: memory_limits_in(process)}
    return [name for name, limit in limits.items() if limit]


def _bypassed(outside: Sequence[tuple[Gpu, Process]], servers: Sequence[Process]) -> Finding:
    gpu, process = outside[0]
    processes = list({each.pid: each for _, each in outside}.values())
    indices = tuple(sorted({each.index for each, _ in outside}))
    settings = [f"{name}={quoted(process.settings[name])}" for name in _limit_settings(process)]
    has_clients = any(each.mps_role == "client" for each in gpu.processes or ())
    evidence = [f"It started with {' and '.join(settings)}, which only an MPS client obeys."] if settings else []
    evidence += [f"It shares GPU {gpu.index} with the MPS server (pid {server.pid})." for server in servers]
    turns = "it takes turns with the clients, and " if has_clients else ""
    return Finding(
        id=mps_bypassed.id,
        severity="warning" if settings or has_clients else "info",
        confidence="likely",
        gpus=indices,
        pid=process.pid,
        pids=tuple(each.pid for each in processes),
        summary=f"{who_all(processes)} runs outside MPS on {gpus_text(indices)}, so {turns}no limit holds it.",
        evidence=(*evidence, "A program that does not reach the daemon as it starts runs without MPS, silently."),
        fix=_bypassed_fix(process, servers),
    )


def _bypassed_fix(process: Process, servers: Sequence[Process]) -> str:
    own = pipe_directory(process.software)
    theirs = [folder for server in servers if (folder := pipe_directory(server.software))]
    if own and theirs and own not in theirs:
        advice = f"It looks for the daemon in {quoted(own)}. Restart it with the server's pipe directory:"
        return step(advice, f"export {pipe_setting(theirs[0])}")
    return steps(
        step("See whether a daemon answers where the job looks for one:", control_line("get_server_list", [process])),
        f"If it does, restart the job, which may have started first. If not, set {PIPE_DIRECTORY} to the daemon's "
        "folder, which a container must also mount.",
    )
