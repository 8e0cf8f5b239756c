"""The rule for MPS on cards older than Volta, and the words and commands that all advice on MPS shares."""

from collections.abc import Iterator, Sequence

from gputop.base.text import listed, printable
from gputop.base.units import mebibytes
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import gpus_text, smi_id, step, steps
from gputop.model import Finding, Gpu, Process, Snapshot
from gputop.model.availability import free_gpus
from gputop.model.mps import CONTROL, PIPE_DIRECTORY
from gputop.trends import History


def stop_mps(gpus: Sequence[Gpu], snapshot: Snapshot) -> str:
    """Advises how to stop MPS. The daemon serves all its GPUs, and only those in exclusive mode need a change."""
    exclusive = ",".join(smi_id(gpu) for gpu in gpus if (gpu.compute_mode or "").startswith("exclusive"))
    shared = f"sudo nvidia-smi -i {exclusive} -c DEFAULT"
    servers = [process for gpu in gpus for process in gpu.processes or () if process.mps_role == "server"]
    free = free_gpus(snapshot)
    return steps(
        f"Run TensorFlow on GPU {free[0].index}, which is free and has no MPS server." if free else None,
        step("Before MPS is stopped for TensorFlow, see who depends on it:", "gputop --once"),
        step("Once its clients on all GPUs are done, the daemon's owner can stop it:", control_line("quit", servers)),
        step("If jobs are to share the card, root must also end its exclusive mode:", shared) if exclusive else None,
    )


def control_line(command: str, processes: Sequence[Process]) -> str:
    """The line that sends a command to these processes' daemon. Another may listen in the default directory."""
    folder = next(filter(None, (process.settings.get(PIPE_DIRECTORY) for process in processes)), None)
    return f"echo {command} | {pipe_setting(folder)} {CONTROL}" if folder else f"echo {command} | {CONTROL}"


def pipe_setting(folder: str) -> str:
    import shlex

    return f"{PIPE_DIRECTORY}={shlex.quote(printable(folder))}"


def limits_text(client: Process) -> str | None:
    """Says what MPS allows a client, if a limit is known."""
    threads, memory, size = client.thread_limit_percent, client.memory_limit_bytes, client.gpu_memory_bytes
    limits = [f"{threads:g}% of the GPU's threads"] if threads else []
    held = "" if size is None else f", of which it holds {mebibytes(size)}"
    limits += [f"{mebibytes(memory)}{held}"] if memory else []
    return f"MPS limits it to {listed(limits)}." if limits else None


def under_old_mps(snapshot: Snapshot) -> list[Gpu]:
    return [g for g in snapshot.gpus if g.before_volta and any(p.mps_role == "server" for p in g.processes or ())]


@rule("mps-pre-volta")
def mps_pre_volta(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    if gpus := under_old_mps(snapshot):
        indices = tuple(gpu.index for gpu in gpus)
        capabilities = listed(sorted({str(gpu.compute_capability) for gpu in gpus}))
        yield Finding(
            id=mps_pre_volta.id,
            severity="warning",
            confidence="certain",
            gpus=indices,
            summary=f"MPS runs on {gpus_text(indices)}, older than Volta, where TensorFlow cannot run under it and "
            "the clients' use cannot be told apart.",
            evidence=(
                f"The compute capability is {capabilities}, and Volta's is 7.0.",
                "TensorFlow needs stream callbacks, which MPS lacks before Volta, so it falls back to the CPU.",
                "All clients work through the server's one context, which is charged with their memory and time.",
            ),
            fix=stop_mps(gpus, snapshot),
        )
