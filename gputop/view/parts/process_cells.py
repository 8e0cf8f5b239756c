"""Draws the cells of the process table."""

import math

from gputop.base.text import counted
from gputop.base.units import DAY, GIB, HOUR, MIB, MINUTE, scaled
from gputop.findings.mps_clients import NEAR_SHARE
from gputop.findings.progress_wording import progress_text
from gputop.findings.reservations import grows_on_demand
from gputop.model import MpsLimits, Process
from gputop.view.draw.lines import UNKNOWN, Line, amount, width
from gputop.view.parts.job_output import progress_style
from gputop.view.parts.process_rows import Row, process_type
from gputop.view.parts.verdicts import LOOKS, in_a_word

NO_LIMITS = MpsLimits()


def gpu_label(row: Row) -> str:
    """Returns '0' for GPU 0, or '0:2' for its MIG device 2."""
    if row.process.mig_uuid:
        for mig in row.gpu.mig_devices:
            if mig.uuid == row.process.mig_uuid:
                return f"{row.gpu.index}:{mig.index}"
    return str(row.gpu.index)


def gpu_memory(size: int | None) -> Line:
    return amount(size and size / MIB, " MiB")


def host_memory(size: int | None) -> Line:
    if size is None:
        return UNKNOWN
    number, unit = scaled(size)
    return [(number, "plain"), (f" {unit}", "dim")]


def memory(row: Row, _: int) -> Line:
    """Draws what the process holds, and for an MPS client what it may hold. A `!` says that it nearly does."""
    size, limit = row.process.gpu_memory_bytes, (row.process.mps_limits or NO_LIMITS).memory_bytes
    if not limit:
        return gpu_memory(size)
    of_limit: Line = [(f"/{_gibibytes(limit)} GiB" if limit >= GIB else f"/{limit // MIB} MiB", "dim")]
    if size is None:
        return [*UNKNOWN, *of_limit]
    held = f"{size / GIB:.1f}" if limit >= GIB else f"{size // MIB}"
    is_near = size >= NEAR_SHARE * limit and grows_on_demand(row.process)  # a pool fills its limit on purpose
    return [(f"!{held}", "warning") if is_near else (held, "plain"), *of_limit]


def sm(row: Row, _: int) -> Line:
    """Draws its share of the GPU's time. An MPS client has none of its own, so it gets its limit on threads."""
    if threads := (row.process.mps_limits or NO_LIMITS).thread_percent:
        return [("≤", "dim"), *amount(math.ceil(threads), "%")]
    if row.process.sm_percent is None and row.process.mps_role == "client" and not row.process.ended:
        return [("MPS", "dim")]
    return amount(row.process.sm_percent, "%")


def workers(row: Row, _: int) -> Line:
    host = row.process.host
    return [(f"{host.workers}: ", "dim"), *amount(host.workers_cpu_percent, "%")] if host and host.workers else []


def status(row: Row, _: int = 0) -> Line:
    """Draws what matters most about the process: that it has ended or stopped, its verdict, or else what it is."""
    process, verdict = row.process, row.verdict
    if process.ended or process.is_stopped:
        return [("ended", "strong") if process.ended else ("stopped", "warning")]
    if (process.idle_seconds or 0) >= MINUTE and (verdict is None or verdict.id == "idle"):
        return [("idle ", "dim"), *period(process.idle_seconds)]
    kind = process_type(process)
    if verdict and not (kind and verdict.id == "unknown"):
        return in_a_word(verdict)
    return [(kind, "dim")] if kind else []


def progress(row: Row, cells: int) -> Line:
    known = row.progress
    return [(progress_text(known, cells), progress_style(known))] if known else []


def status_and_progress(row: Row, cells: int) -> Line:
    """Draws both in one cell, as far as they fit. Progress takes the place of a verdict that sees nothing amiss."""
    words, verdict = status(row), row.verdict
    if not (known := row.progress) or row.process.is_stopped:
        return words
    is_fine = verdict is not None and (verdict.id == "unknown" or LOOKS[verdict.id].style == "good")
    if progress_style(known) == "warning" or is_fine or not words:
        return progress(row, cells) if progress_text(known, cells) else words
    room = cells - width(words)
    text = progress_text(known, room - 1)
    return [(text, progress_style(known)), (" · " if len(text) + 3 <= room else "·", "dim"), *words] if text else words


def period(seconds: float | None) -> Line:
    """Draws a duration in minutes, hours or days. Seconds would redraw every row every second."""
    if seconds is None:
        return UNKNOWN
    if seconds < MINUTE:
        return [("<1", "plain"), (" m", "dim")]
    unit, letter = (DAY, " d") if seconds >= 2 * DAY else (HOUR, " h") if seconds >= 2 * HOUR else (MINUTE, " m")
    return amount(seconds // unit, letter)


def clients_in_all(row: Row) -> list[str]:
    """Sums up an MPS server's clients, in ever shorter forms. A limit counts only if each client has one."""
    clients = [each for each in row.gpu.processes or () if each.mps_server_pid == row.process.pid]
    if not clients:
        return []
    limits = [client.mps_limits or NO_LIMITS for client in clients]
    held = _sum([client.gpu_memory_bytes for client in clients])
    most, threads = _sum([each.memory_bytes for each in limits]), _sum([each.thread_percent for each in limits])
    size = "" if held is None else f", {held / GIB:.1f}{f'/{_gibibytes(most)}' if most else ''} GiB"
    count, share = counted(len(clients), "client"), f", ≤{math.ceil(threads)}%" if threads else ""
    return [
        f"{count}{size}{share and f'{share} of its threads'}",
        f"{count}{size}{share}",
        f"{count}{size.replace(' GiB', 'G')}{share}".replace(",", ""),
    ]


def nameless(process: Process) -> Line:
    if process.label:
        return [(process.label, "plain")]
    return [("(its memory is still held)" if process.ended else "(not visible from here)", "dim")]


def _gibibytes(size: float) -> str:
    return f"{size / GIB:.3g}" if size < 100 * GIB else f"{size / GIB:.0f}"


def _sum(values: list[float | None] | list[int | None]) -> float | None:
    return None if None in values else sum(value or 0 for value in values)
