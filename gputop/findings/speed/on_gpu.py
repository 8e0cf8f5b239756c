"""The GPU is busy all the time. With what?"""

from gputop.findings.speed import advice
from gputop.findings.speed.limit import Limit
from gputop.findings.speed.measures import CardUse, Effort
from gputop.findings.speed.on_host import transfer
from gputop.model.health import is_pinned_by_power_cap

AWAKE_WATTS = 15
SLOWDOWNS = ("hardware-thermal", "software-thermal", "power-brake", "hardware-slowdown")


def limit_on_gpu(effort: Effort) -> Limit:
    tests = throttled, _copies, _memory, _small_kernels, _plain_fp32
    return next(filter(None, (test(effort) for test in tests)), None) or _compute(effort)


def spins(effort: Effort) -> bool:
    """A kernel that never ends, touches no memory and draws no power. Real work leaves gaps between its kernels."""
    readings, counters = effort.card.readings, effort.card.counters
    never_rests = (effort.busy or 0) >= 95 and readings["load_percent"] >= 99.5
    bus = readings.known("memory_bus_percent")
    moves_nothing = bus is not None and bus < 0.3 and counters["dram_percent"] < 0.2
    computes_nothing = all(counters[f"{unit}_percent"] < 1 for unit in ("tensor", "fp32", "fp64"))
    return (
        never_rests and moves_nothing and computes_nothing and _draws_under(effort.card, 0.38) and not transfer(effort)
    )


def throttled(effort: Effort) -> Limit | None:
    card, top = effort.card, effort.card.gpu.sm_clock_max_mhz
    clock = card.readings.known("sm_clock_mhz")
    pinned, slowed = card.share_where(is_pinned_by_power_cap), card.share_with(SLOWDOWNS)
    if max(pinned, slowed) < 0.5 or (clock and top and clock > 0.95 * top):
        return None
    cause = "its power supply" if card.share_with(["power-brake"]) >= 0.5 else "heat"
    cause = cause if slowed >= 0.5 else "a power cap that pins it at its lowest clock"
    facts = [f"The driver held the clocks down in {max(pinned, slowed):.0%} of the readings."]
    facts += [f"The clock was {clock:.0f} MHz of {top} MHz."] if clock and top else []
    point = f"is slowed down because GPU {card.gpu.index} is held back by {cause}"
    return Limit(
        "throttled", point, tuple(facts), advice.throttled(card.gpu), True, top / clock if clock and top else None
    )


def _copies(effort: Effort) -> Limit | None:
    """Copies that overlap with real work hold nothing up."""
    active = effort.card.counters.known("sm_percent")
    is_at_work = _power_share(effort.card) >= 0.7 if active is None else active >= 75
    return None if is_at_work else transfer(effort)


def _memory(effort: Effort) -> Limit | None:
    """The memory is near its limit, or works much harder than the arithmetic does."""
    card, counters = effort.card, effort.card.counters
    if (dram := counters.known("dram_percent")) is not None:
        arithmetic = max(counters[f"{unit}_percent"] for unit in ("tensor", "fp32", "fp64"))
        is_sure, is_ahead = dram >= max(55, arithmetic), dram >= max(25, 4 * arithmetic)
        fact = f"It uses {dram:.0f}% of the memory's bandwidth, and {arithmetic:.0f}% of its busiest arithmetic units."
    else:
        bus = card.readings["memory_bus_percent"]  # which counts as busy for longer than its bandwidth is used
        is_sure, is_ahead = bus >= 85, bus >= 70 or bus >= max(35, 90 * (_power_share(card) or 1))
        fact = f"The memory bus is busy {bus:.0f}% of the time. {_power_text(card)}"
    if not is_sure and not is_ahead:
        return None
    point = "is limited by the GPU's memory bandwidth"
    return Limit("memory-bound", point, (fact,), advice.memory_bound(effort), is_sure)


def _small_kernels(effort: Effort) -> Limit | None:
    """Kernels that fill a card take it near its power limit."""
    card, active = effort.card, effort.card.counters.known("sm_percent")
    draws_little = _draws_under(card, 0.48) and card.readings["memory_bus_percent"] < 35
    is_mostly_empty = active is not None and active < 0.5 * (effort.busy or 0)
    if not draws_little and not is_mostly_empty:
        return None
    facts = [] if active is None else [f"On average {active:.0f}% of the compute units have work."]
    point = "keeps the GPU busy with kernels that are too small to fill it"
    return Limit("small-kernels", point, (*facts, _power_text(card)), advice.small_kernels(effort), is_mostly_empty)


def _plain_fp32(effort: Effort) -> Limit | None:
    fp32, tensor = effort.card.counters["fp32_percent"], effort.card.counters.known("tensor_percent")
    if tensor is None or fp32 < 20 or fp32 < 3 * tensor or not advice.has_tensor_cores(effort.card.gpu):
        return None
    fact = f"The plain fp32 units work {fp32:.0f}% of the time, and the tensor cores {tensor:.0f}%."
    return Limit(
        "no-tensor-cores", "computes in plain fp32 and leaves the tensor cores idle", (fact,), advice.precision(effort)
    )


def _compute(effort: Effort) -> Limit:
    card, tensor = effort.card, effort.card.counters.known("tensor_percent")
    if card.readings.known("power_watts") is None and tensor is None:
        missing = "The card gives neither its power nor counters, which would tell real work from a spinning kernel."
        return Limit("unknown", "keeps the GPU busy, and no more can be told", (missing,), None, is_sure=False)
    if tensor is not None:
        fact = f"The tensor cores work {tensor:.0f}% of the time."
    else:
        fact = "Without performance counters, plain fp32 looks the same as tensor cores at work."
    is_sure = tensor is not None or _power_share(card) >= 0.6
    return Limit("compute-bound", "keeps the GPU at full work", (_power_text(card), fact), None, is_sure)


def _draws_under(card: CardUse, share: float) -> bool:
    """Of its limit. What any card draws for being awake is a larger share of a small one's."""
    watts, limit = card.readings.known("power_watts"), card.gpu.power_limit_watts
    if watts is None or not limit:
        return (card.counters.known("sm_percent") or 100) < 10
    return watts < share * limit + AWAKE_WATTS


def _power_share(card: CardUse) -> float:
    return card.readings["power_watts"] / card.gpu.power_limit_watts if card.gpu.power_limit_watts else 0


def _power_text(card: CardUse) -> str:
    watts, limit = card.readings.known("power_watts"), card.gpu.power_limit_watts
    if watts is None:
        return "The card does not give its power."
    return f"The card draws {watts:.0f} W" + (f" of {limit:.0f} W." if limit else ".")


def spin_evidence(effort: Effort) -> str:
    return f"GPU {effort.card.gpu.index} is 100% busy while its memory bus is idle. {_power_text(effort.card)}"
