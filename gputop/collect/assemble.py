"""Joins the driver's reading of a GPU with /proc's facts about its processes."""

from collections.abc import Mapping

from gputop.base.commands import MPS_SERVER
from gputop.collect.nvml.gpu import DriverReading
from gputop.collect.nvml.listing import ListedProcess
from gputop.collect.proc.processes import Facts
from gputop.model import Gpu, Process
from gputop.model.mps import pipe_directory

UNATTRIBUTED = "memory_unattributed_bytes"


def assemble_gpu(
    reading: DriverReading,
    facts: Mapping[int, Facts],
    clients: Mapping[int, list[int]],
    *,
    is_before_volta: bool = False,
) -> Gpu:
    """Builds the model's GPU. `clients` has the pids that the MPS daemon names, by the pid of their server."""
    if reading.listed is None:
        return Gpu(**reading.values, unavailable={**reading.reasons, UNATTRIBUTED: reading.reasons["processes"]})
    servers = [pid for pid in reading.listed if facts.get(pid, {}).get("name") == MPS_SERVER]
    server_of = {pid: server for server in servers for pid in clients.get(server, ()) if facts.get(pid)}
    unlisted = server_of if is_before_volta else ()  # a newer card lists the clients that are on it
    listed = dict.fromkeys(unlisted, ListedProcess(("mps",), None)) | reading.listed
    processes = []
    for pid, entry in sorted(listed.items()):
        is_client = pid not in servers and ("mps" in entry.contexts or pid in server_of)
        beside = [server for server in servers if listed[server].mig_uuid == entry.mig_uuid]
        sm_percent = reading.sm_percent.get(pid)
        known = facts.get(pid, {})
        if sm_percent and "name" not in known:  # it works, so it lives where it cannot be seen
            known = {}
        processes.append(
            Process(
                pid=pid,
                contexts=entry.contexts,
                mps_role="client" if is_client else "server" if pid in servers else None,
                mps_server_pid=(server_of.get(pid) or _server_among(beside, known, facts)) if is_client else None,
                mig_uuid=entry.mig_uuid,
                gpu_memory_bytes=entry.memory_bytes,
                # A client's work is charged to its server, so a missing sample does not mean idle.
                sm_percent=(sm_percent or None) if is_client else sm_percent,
                **known,
            )
        )
    values, reasons = {**reading.values, "processes": tuple(processes)}, dict(reading.reasons)
    sizes = [entry.memory_bytes for entry in listed.values() if entry.memory_bytes is not None]
    if "memory_used_bytes" in reasons:
        reasons[UNATTRIBUTED] = reasons["memory_used_bytes"]
    elif len(sizes) < len(listed) or values["processes_partial"]:
        reasons[UNATTRIBUTED] = "process-memory-unknown"
    else:
        values[UNATTRIBUTED] = max(values["memory_used_bytes"] - sum(sizes), 0)
    return Gpu(**values, unavailable=reasons)


def _server_among(servers: list[int], client: Facts, facts: Mapping[int, Facts]) -> int | None:
    """Returns a client's server: the only one beside it, or the only one with its pipe directory."""
    if len(servers) > 1 and (directory := pipe_directory(client.get("software"))):
        servers = [server for server in servers if pipe_directory(facts[server].get("software")) == directory]
    return servers[0] if len(servers) == 1 else None
