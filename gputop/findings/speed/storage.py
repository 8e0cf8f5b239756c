"""The test for a job that waits for storage. Its bytes are closed to other users, but its threads' states are not."""

from msgspec.structs import replace

from gputop.base.units import MIB, rate_text
from gputop.findings.speed import advice
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.measures import ProcessUsage, at_least, below, known

OFTEN_BLOCKED_SHARE = 0.2  # two sightings in eight readings are more than chance
LEAST_TRAFFIC = MIB / 10  # a second: with less, as from a log, a blocked thread waits for something else
SOME_TRAFFIC = MIB  # a second: one sighting with less is more likely a lock in the kernel
MUCH_TRAFFIC = 20 * MIB  # a second: far more than logs and metrics
SAVING_WORK_PERCENT, SAVING_PAUSE_PERCENT = 50, 10  # a job that saves goes from real work to next to none
SAVING_SENT_TIMES = 5  # its weights leave the card, where at other times batches mostly arrive


def storage_bound(usage: ProcessUsage) -> Bottleneck | None:
    host = usage.host
    read, written = host.read_bytes_per_second, host.written_bytes_per_second
    workers_blocked_share = host.workers_blocked / host.workers if host.workers and host.workers_blocked else None
    blocked_share = max(known((host.main_thread_blocked_share, workers_blocked_share)), default=None)
    traffic = None if read is None or written is None else read + written
    if below(traffic, LEAST_TRAFFIC):
        return None
    is_seen = at_least(blocked_share, OFTEN_BLOCKED_SHARE)
    is_glimpsed = bool(blocked_share) and not below(traffic, SOME_TRAFFIC)
    # Traffic alone can be work that overlaps.
    is_reading_much = at_least(read, MUCH_TRAFFIC) and not usage.computes_between_kernels
    is_implied = is_reading_much or at_least(written, MUCH_TRAFFIC)
    is_saving = _saves_in_pauses(usage)
    if not (is_seen or is_glimpsed or is_implied or is_saving):
        return None
    facts = []
    if host.main_thread_blocked_share:
        facts.append(f"Its main thread waited for the disk in {host.main_thread_blocked_share:.0%} of the readings.")
    if workers_blocked_share:
        facts.append(f"On average {host.workers_blocked:.1f} of its workers wait for the disk.")
    if read is None or written is None:
        facts.append("How much it reads and writes is closed to you.")
        kind = "reading" if workers_blocked_share else "writing" if is_saving else ""
    else:
        facts.append(f"It reads {rate_text(read)} and writes {rate_text(written)}.")
        kind = "writing" if written > read else "reading"
    facts += ["The GPU pauses, and sends far more to the host than it gets."] if is_saving else []
    what = {"writing": ": it writes, as for checkpoints", "reading": ": it reads its data", "": ""}[kind]
    is_sure = is_seen or (is_glimpsed and at_least(traffic, MUCH_TRAFFIC))
    found = Bottleneck("storage-bound", f"waits for storage{what}", tuple(facts), advice.storage(usage.process, kind))
    if not kind:  # workers do not call the driver, but the main thread does
        return found.doubted("A thread that waits for one of the driver's locks looks the same.")
    return replace(found, is_sure=is_sure)


def _saves_in_pauses(usage: ProcessUsage) -> bool:
    """Whether its work pauses while its weights leave the card, which is a checkpoint even if no disk was seen."""
    shares, card = usage.shares, usage.card
    pauses = bool(shares) and max(shares) >= SAVING_WORK_PERCENT and min(shares) <= SAVING_PAUSE_PERCENT
    if not pauses or usage.neighbours or card.received_bytes_per_second is None:
        return False
    return at_least(card.sent_bytes_per_second, max(MUCH_TRAFFIC, SAVING_SENT_TIMES * card.received_bytes_per_second))
