"""Tests for a job that keeps its GPU busy: they tell what the card is busy with."""

from msgspec.structs import replace

from gputop.findings.health import SLOWDOWNS
from gputop.findings.speed import advice
from gputop.findings.speed.bottleneck import Bottleneck, unknown
from gputop.findings.speed.measures import GpuMeans, JobUsage, ProcessUsage, at_least, below
from gputop.findings.speed.transfers import copies_explain, transfer_bound
from gputop.model.health import is_pinned_by_power_cap

AWAKE_WATTS = 15  # any card draws this for being awake, which is a large share of a small one's limit
FAINT_ACTIVE_PERCENT = 10  # where the power is unknown, so few compute units at work stand for a low draw

SPIN_OWN_PERCENT = 95  # the kernel that never ends is this job's, and not a neighbour's
SPIN_LOAD_PERCENT = 99.5  # real work leaves gaps between its kernels: 400 tiny layers in a graph read 97 to 99
SPIN_BUS_PERCENT = 0.3  # the bus is read in whole percent, and those tiny layers still read 1
SPIN_DRAM_PERCENT = 0.2  # the same for the counters, which are finer
SPIN_ARITHMETIC_PERCENT = 1  # polling a flag takes no arithmetic
SPIN_POWER_SHARE = 0.38  # a spinning H200 draws 17 % of its limit, and a small card about a third
SPIN_READINGS_SHARE = 0.2  # two readings in eight are more than chance

THROTTLED_SHARE = 0.5  # of the readings: the driver's reasons also flicker while a clock changes
FULL_CLOCK_SHARE = 0.95  # of the top clock: above this, a slowdown costs next to nothing

OVERLAP_ACTIVE_PERCENT = 75  # with so many compute units at work, copies run beside the kernels and hold nothing up
OVERLAP_POWER_SHARE = 0.7  # the same without counters: copies alone draw little

DRAM_FULL_PERCENT = 55  # kernels seldom reach over 80 % of the nominal bandwidth, so this is most of what can be had
DRAM_AHEAD_PERCENT, DRAM_AHEAD_TIMES = 25, 4  # less counts too, if it is so many times the use of the arithmetic
BUS_FULL_PERCENT = 85  # the bus counts as busy for longer than its bandwidth is used: a ResNet-50 reads 60
BUS_HIGH_PERCENT = 70  # from here on the memory is a possible limit, whatever the power
BUS_ACTIVE_PERCENT = 35  # from here on it is one if the card draws little, and below it the memory is no limit
BUS_PERCENT_AT_FULL_POWER = 90  # "little" is a smaller share of the power limit than the bus has of this

SMALL_ACTIVE_SHARE = 0.5  # of the busy time: kernels that leave half of the compute units empty are too small
SMALL_POWER_SHARE = 0.48  # kernels that fill a card take it to 80 % of its limit or more

FP32_PERCENT, FP32_TIMES_TENSOR = 20, 3  # mixed precision also uses the fp32 units, but far less than this
FULL_POWER_SHARE = 0.6  # without counters, only such a draw shows that the kernels fill the card


def bottleneck_on_gpu(usage: ProcessUsage, job: JobUsage) -> Bottleneck:
    return (
        throttled(usage, job)
        or _copies(usage, job)
        or _spins_at_times(usage, job)
        or _memory_bound(usage, job)
        or _small_kernels(usage, job)
        or _plain_fp32(usage, job)
        or _compute_bound(usage, job)
    )


def spins(usage: ProcessUsage) -> bool:
    """Whether it runs a kernel that never ends, touches no memory and draws no power, as one that waits does."""
    is_its_own = at_least(usage.busy_percent, SPIN_OWN_PERCENT) and not usage.leaves_gpu_waiting
    return is_its_own and card_spins(usage.card) and not copies_explain(usage)


def spinning_readings(card: GpuMeans) -> list[bool]:
    """For each reading, whether the card spins in it."""
    return [at_least(gpu.load_percent, SPIN_LOAD_PERCENT) and card_spins(GpuMeans.of([gpu])) for gpu in card.readings]


def _spins_at_times(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    """Finds a mix of real work and spinning, whose means would pass for small kernels."""
    card, spinning = usage.card, spinning_readings(usage.card)
    if sum(spinning) < SPIN_READINGS_SHARE * len(spinning):
        return None
    if all(_draws_under(GpuMeans.of([gpu]), SMALL_POWER_SHARE) for gpu in card.readings):
        return None
    fact = f"In {sum(spinning)} of {len(spinning)} readings, the GPU was busy while its memory bus was idle."
    predicate = "works at times, and at others a kernel only spins, as while it waits for another process"
    return unknown(predicate, fact, advice.watch_longer(None, job.window))


def card_spins(card: GpuMeans) -> bool:
    return _moves_no_data(card) and _draws_under(card, SPIN_POWER_SHARE)


def _moves_no_data(card: GpuMeans) -> bool:
    """Whether the card never rests, and yet is not seen to touch its memory or to compute."""
    return (
        at_least(card.load_percent, SPIN_LOAD_PERCENT)
        and below(card.dram_percent if card.bus_percent is None else card.bus_percent, SPIN_BUS_PERCENT)
        and not at_least(card.dram_percent, SPIN_DRAM_PERCENT)
        and not at_least(card.arithmetic_percent, SPIN_ARITHMETIC_PERCENT)
    )


def spin_evidence(usage: ProcessUsage) -> str:
    return f"GPU {usage.card.gpu.index} is 100% busy while its memory bus is idle. {_power_text(usage.card)}"


def throttled(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    card, clock, top = usage.card, usage.card.clock_mhz, usage.card.gpu.sm_clock_max_mhz
    pinned, slowed = card.share_where(is_pinned_by_power_cap), card.share_held_by(*SLOWDOWNS)
    share = pinned if slowed is None else max(pinned, slowed)
    if share < THROTTLED_SHARE or (clock and top and clock > FULL_CLOCK_SHARE * top):
        return None
    if at_least(card.share_held_by("power-brake"), THROTTLED_SHARE):
        cause = "its power supply"
    else:
        cause = "heat" if at_least(slowed, THROTTLED_SHARE) else "a power cap that pins it at its lowest clock"
    facts = [f"The driver held the clocks down in {share:.0%} of the readings."]
    facts += [f"The clock was {clock:.0f} MHz of {top} MHz."] if clock and top else []
    predicate = f"is throttled, because GPU {card.gpu.index} is held back by {cause}"
    # The memory has a clock of its own, so a job that is bound by it loses less.
    speedup = top / clock if clock and top and not at_least(card.bus_percent, BUS_HIGH_PERCENT) else None
    return Bottleneck("throttled", predicate, tuple(facts), advice.throttled(card.gpu, job), speedup=speedup)


def _copies(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    card = usage.card
    if card.active_percent is None:
        overlaps = at_least(card.power_share, OVERLAP_POWER_SHARE)
    else:
        overlaps = card.active_percent >= OVERLAP_ACTIVE_PERCENT
    return None if overlaps else transfer_bound(usage, job)


def _memory_bound(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    """Finds that the memory is near its limit, or works much harder than the arithmetic does."""
    card, dram, bus = usage.card, usage.card.dram_percent, usage.card.bus_percent
    if dram is not None and (arithmetic := card.arithmetic_percent) is not None:
        is_sure = dram >= max(DRAM_FULL_PERCENT, arithmetic)
        is_ahead = dram >= max(DRAM_AHEAD_PERCENT, DRAM_AHEAD_TIMES * arithmetic)
        fact = f"It uses {dram:.0f}% of the memory's bandwidth, and {arithmetic:.0f}% of its busiest arithmetic units."
    elif bus is not None:
        draws_little = bool(card.power_share and bus >= BUS_PERCENT_AT_FULL_POWER * card.power_share)
        is_sure = bus >= BUS_FULL_PERCENT
        is_ahead = bus >= BUS_HIGH_PERCENT or (bus >= BUS_ACTIVE_PERCENT and draws_little)
        fact = f"The memory bus is busy {bus:.0f}% of the time. {_power_text(card)}"
    else:
        return None
    if not is_sure and not is_ahead:
        return None
    predicate = "is limited by the GPU's memory bandwidth"
    return Bottleneck("memory-bound", predicate, (fact,), advice.memory_bound(usage, job), is_sure)


def _small_kernels(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    card, active, allowed = usage.card, usage.card.active_percent, job.thread_share(usage)
    draws_little = _draws_under(card, allowed * SMALL_POWER_SHARE) and not at_least(
        card.bus_percent, BUS_ACTIVE_PERCENT
    )
    busy = usage.busy_percent
    is_mostly_empty = busy is not None and below(active, allowed * SMALL_ACTIVE_SHARE * busy)
    if not draws_little and not is_mostly_empty:
        return None
    if _moves_no_data(card):  # a desktop card that spins can draw as much as small kernels do
        fix = advice.look_inside(usage.process, "See whether it moves on")
        return unknown("runs very small kernels, or one that only spins", spin_evidence(usage), fix)
    facts = [] if active is None else [f"On average {active:.0f}% of the compute units have work."]
    predicate = "keeps the GPU busy with kernels that are too small to fill it"
    fix = advice.small_kernels(usage, job)
    return Bottleneck("small-kernels", predicate, (*facts, _power_text(card)), fix, is_mostly_empty)


def _plain_fp32(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    fp32, tensor = usage.card.fp32_percent, usage.card.tensor_percent
    if fp32 is None or tensor is None or not advice.has_tensor_cores(usage.card.gpu):
        return None
    if fp32 < max(job.thread_share(usage) * FP32_PERCENT, FP32_TIMES_TENSOR * tensor):
        return None
    fact = f"The plain fp32 units work {fp32:.0f}% of the time, and the tensor cores {tensor:.0f}%."
    predicate = "computes in plain fp32 and leaves the tensor cores idle"
    return Bottleneck("no-tensor-cores", predicate, (fact,), advice.precision(usage, job))


def _compute_bound(usage: ProcessUsage, job: JobUsage) -> Bottleneck:
    card, tensor = usage.card, usage.card.tensor_percent
    if card.power_watts is None and tensor is None:
        missing = "The card gives neither its power nor counters, which would tell real work from a spinning kernel."
        return unknown("keeps the GPU busy, and no more can be told", missing)
    if tensor is not None:
        fact = f"The tensor cores work {tensor:.0f}% of the time."
    else:
        fact = "Without performance counters, plain fp32 looks the same as tensor cores at work."
    is_sure = tensor is not None or at_least(card.power_share, FULL_POWER_SHARE)
    found = Bottleneck("compute-bound", "keeps the GPU at full work", (_power_text(card), fact), None, is_sure)
    if job.thread_share(usage) < 1:
        return replace(
            found, predicate="keeps its share of the GPU at full work", fix=advice.more_threads(usage.process)
        )
    return found


def _draws_under(card: GpuMeans, share: float) -> bool:
    """Whether the card draws less than that share of its power limit."""
    limit = card.gpu.power_limit_watts
    if card.power_watts is None or not limit:
        return below(card.active_percent, FAINT_ACTIVE_PERCENT)
    return card.power_watts < share * limit + AWAKE_WATTS


def _power_text(card: GpuMeans) -> str:
    watts, limit = card.power_watts, card.gpu.power_limit_watts
    if watts is None:
        return "A MIG device has no power reading." if card.gpu.mig_devices else "The card does not give its power."
    return f"The card draws {watts:.0f} W" + (f" of {limit:.0f} W." if limit else ".")
