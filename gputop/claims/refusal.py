"""Says why a request is not met, and who has the GPUs."""

from gputop.base.text import counted, printable
from gputop.base.units import mebibytes, size_text
from gputop.claims.choice import Choice, Request
from gputop.findings.wording import who
from gputop.model.availability import Place

MOST_NAMED = 5


def refusal(request: Request, choice: Choice) -> str:
    usable = sum(reason is None for _, reason in choice.obstacles)
    wanted = counted(request.gpu_count, "GPU") + (f" with {size_text(request.size)} free" if request.size else "")
    lines = [f"{wanted} wanted, and {usable or 'none'} can be had:"]
    lines += [
        f"  {place.label}: {reason or 'usable'}{_users(place) if reason else ''}" for place, reason in choice.obstacles
    ]
    return "\n".join(map(printable, lines))


def _users(place: Place) -> str:
    jobs = sorted((p for p in place.processes if p.computes), key=lambda p: -(p.gpu_memory_bytes or 0))
    named = [who(p) + (f" {mebibytes(p.gpu_memory_bytes)}" if p.gpu_memory_bytes else "") for p in jobs[:MOST_NAMED]]
    more = [f"{len(jobs) - MOST_NAMED} more"] if len(jobs) > MOST_NAMED else []
    return f"; on it: {', '.join(named + more)}" if jobs else ""
