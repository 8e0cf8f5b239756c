"""The GPU waits for part of the time. For what?"""

from gputop.base.text import counted, listed
from gputop.base.units import MIB, rate_text
from gputop.findings.speed import advice
from gputop.findings.speed.limit import BUSY_PERCENT, Limit
from gputop.findings.speed.measures import Effort, Window, mean
from gputop.findings.wording import job_text
from gputop.model import Job

PAGEABLE_BYTES_PER_SECOND = 5e9  # the driver stages such a copy through the CPU, whatever the link
FLAT_OUT_PERCENT = 75
MUCH_STORAGE = 20 * MIB


def limit_on_host(effort: Effort, job: Job, window: Window) -> Limit:
    """What holds up the workers comes first: a main thread that waits for them may spin, and so look busy."""
    return (
        starved(effort, window)
        or flat_out_workers(effort, job, window)
        or storage(effort)
        or _shared(effort, window)
        or transfer(effort)
        or _own_threads(effort, job, window)
        or _waiting(effort)
    )


def starved(effort: Effort, window: Window) -> Limit | None:
    host, latest = effort.host, effort.process.host
    if latest is None:
        return None
    waited, cores = host["cpu_wait_percent"] / 100, (effort.own["cpu_percent"] + host["workers_cpu_percent"]) / 100
    quota, allowed, machine = latest.cpu_quota, latest.cpus_allowed, window.system["cpu_count"]
    # Not every kernel counts time under a quota as waiting.
    fills_quota = bool(quota and cores >= 0.9 * quota and (quota < 1 or (latest.workers or 0) >= quota + 1))
    if not fills_quota and waited < max(0.25, 0.35 * cores):
        return None
    fact = f"It gets {cores:.1f} cores, and its threads are ready to use {cores + waited:.1f}."
    wanted = cores + waited
    others = window.system["cpu_percent"] * machine / 100 - cores
    if quota and quota < (allowed or machine or quota + 1) and (cores >= 0.75 * quota or others < machine / 2):
        point, fix = f"a cgroup quota holds it to {quota:g} cores", advice.quota(effort.process, wanted, window)
    elif allowed and allowed < machine and (cores >= 0.75 * allowed or others < machine / 2):
        point, fix = (
            f"its affinity holds it to {allowed} of {machine:.0f} cores",
            advice.affinity(effort.process, wanted, window),
        )
    elif others < cores / 3:
        point, fix = "it has more busy threads than the machine has cores", advice.FEWER_THREADS
    else:
        point, fix = f"other load takes {others:.0f} of the machine's {machine:.0f} cores", advice.OTHER_LOAD
    return Limit("cpu-starved", f"is short of CPU: {point}", (fact,), fix)


def flat_out_workers(effort: Effort, job: Job, window: Window) -> Limit | None:
    """Workers that are ahead of the GPU fill their queue and rest. Helpers that sleep do not count."""
    workers, cpu = round(effort.host["workers"]), effort.host["workers_cpu_percent"]
    flat_out = round(effort.host["workers_busy"])
    if workers and cpu >= FLAT_OUT_PERCENT * workers:
        flat_out = workers
    elif not flat_out or cpu > 150 * flat_out or (flat_out == 1 and effort.own["cpu_percent"] >= 90):
        return None  # a lone busy child beside a busy main thread is more likely a logger
    loaders = "loader worker is" if flat_out == 1 else f"{flat_out} loader workers are"
    point, fact = f"waits for data: its {loaders} flat out", _workers_text(effort)
    return Limit("input-bound", point, (fact,), advice.more_workers(effort, flat_out, job, window))


def _workers_text(effort: Effort) -> str:
    workers = counted(round(effort.host["workers"]), "worker")
    return f"It has {workers}, which together use {effort.host['workers_cpu_percent'] / 100:.1f} cores."


def storage(effort: Effort) -> Limit | None:
    """The bytes are closed to other users, but a thread's state is not."""
    host, states = effort.host, effort.host.series("state")
    main_on_disk = mean([state == "disk" for state in states]) or 0
    workers_on_disk = host["workers_on_disk"] / host["workers"] if host["workers"] else 0
    read, written = host.known("read_bytes_per_second"), host.known("written_bytes_per_second")
    traffic = (read or 0) + (written or 0)
    is_seen = main_on_disk >= 0.2 or workers_on_disk >= 0.2
    # One sighting can be a lock in the kernel, and traffic alone can be work that overlaps.
    is_glimpsed = (main_on_disk or workers_on_disk) and (read is None or traffic >= MIB)
    is_implied = (written or 0) >= MUCH_STORAGE or ((read or 0) >= MUCH_STORAGE and not _is_cpu_busy(effort))
    if not (is_seen or is_glimpsed or is_implied or _saves_in_pauses(effort)):
        return None
    facts = [f"Its main thread waited for the disk in {main_on_disk:.0%} of the readings."] if main_on_disk else []
    facts += [f"On average {host['workers_on_disk']:.1f} of its workers wait for the disk."] if workers_on_disk else []
    if read is None or written is None:
        facts.append("How much it reads and writes is closed to you.")
        is_writing = _saves_in_pauses(effort) if not workers_on_disk else False
        kind = "writing" if is_writing else "reading" if workers_on_disk else ""
    else:
        facts.append(f"It reads {rate_text(read)} and writes {rate_text(written)}.")
        kind = "writing" if written > read else "reading" if read or workers_on_disk else ""
    facts += ["The GPU pauses, and sends far more to the host than it gets."] if _saves_in_pauses(effort) else []
    point = {"writing": ": it writes, as for checkpoints", "reading": ": it reads its data", "": ""}[kind]
    is_sure = is_seen or bool(is_glimpsed and traffic >= MUCH_STORAGE)
    return Limit("storage-bound", f"waits for storage{point}", tuple(facts), advice.storage(effort, kind), is_sure)


def _saves_in_pauses(effort: Effort) -> bool:
    """Full work, then none, while the weights leave the card: a checkpoint, though no disk was seen."""
    sent, received = (effort.card.readings[f"pcie_{way}_bytes_per_second"] for way in ("sent", "received"))
    pauses = bool(effort.shares) and max(effort.shares) >= 50 and min(effort.shares) <= 10
    return pauses and not effort.others and sent >= max(MUCH_STORAGE, 5 * received)


def _shared(effort: Effort, window: Window) -> Limit | None:
    """Jobs that are always ready get equal slices of time. One that gets far less is not always ready."""
    load = effort.card.readings["load_percent"]
    taken = sum(share or 0 for share in effort.others.values()) if effort.is_own else load
    if not effort.others or taken < 100 - BUSY_PERCENT or load < BUSY_PERCENT:
        return None
    is_ready = effort.alone >= 0.5 * 100 / (1 + len(effort.others))
    if not is_ready and not _is_cpu_busy(effort):
        return None
    jobs = {job.pids: job for pid in effort.others if (job := window.last.job_of(pid))}
    names = [job_text(job) for job in list(jobs.values())[:3]] + [f"{len(jobs) - 3} more"] * (len(jobs) > 3)
    point = f"shares GPU {effort.card.gpu.index} with {listed(names) or 'graphics, or a job that has ended'}"
    fact = f"The GPU is {load:.0f}% busy" + (f", and others take {taken:.0f}% of its time." if effort.is_own else ".")
    limit = Limit("shared", point, (fact,), advice.OWN_GPU)
    return limit if is_ready else limit.doubted("It gets less than an equal slice, so its own thread may limit it too.")


def transfer(effort: Effort) -> Limit | None:
    """A copy counts as utilization for as long as the link carries it."""
    card, link = effort.card, effort.card.link_bytes_per_second
    sent, received = (card.readings[f"pcie_{way}_bytes_per_second"] for way in ("sent", "received"))
    rate, busy = max(sent, received), effort.busy or 0
    if not link or not busy or effort.others or rate < 0.01 * link:
        return None
    on_link = min(100 * (sent + received) / link, 100)
    if busy >= BUSY_PERCENT:
        explains, is_pageable = on_link >= 0.35 * busy, False
    else:
        staging = 100 * rate / min(PAGEABLE_BYTES_PER_SECOND, link)
        is_pageable = _is_cpu_busy(effort) and rate < 0.5 * link
        explains = _is_cpu_busy(effort) and (on_link >= 0.5 * busy or staging >= 0.3 * effort.idle)
    if not explains:
        return None
    way = "to" if received >= sent else "from"
    facts = [f"{rate_text(rate)} go {way} the GPU, over a link that carries about {rate_text(link)}."]
    facts += ["A busy thread beside a half-empty link is the mark of pageable memory."] if is_pageable else []
    point = f"spends its time on copies {way} the GPU"
    return Limit("transfer-bound", point, tuple(facts), advice.transfer(effort, is_pageable), on_link >= 0.5 * busy)


def _is_cpu_busy(effort: Effort) -> bool:
    """While the GPU is idle. A thread that waits for the GPU spins, so CPU time up to the GPU's own says nothing."""
    return effort.own["cpu_percent"] - (effort.busy or 0) >= 0.5 * effort.idle


def _own_threads(effort: Effort, job: Job, window: Window) -> Limit | None:
    cpu, main = effort.own["cpu_percent"], effort.host.known("main_thread_percent")
    # TensorFlow and JAX sleep while they wait for the GPU.
    works_between = effort.process.framework in ("tensorflow", "jax") and cpu >= 0.75 * effort.idle
    if not _is_cpu_busy(effort) and not works_between:
        return None
    fact = f"It uses {cpu:.0f}% of a core" + ("." if main is None else f", and its main thread {main:.0f}%.")
    if cpu >= 200 and main is not None and main < 50:
        point = "waits for threads of its own, which probably prepare its data"
        return Limit("input-bound", point, (fact,), advice.loader_threads(effort.process), is_sure=False)
    point = "is limited by one CPU thread: Python, kernel launches or loading"
    limit = Limit("host-bound", point, (fact,), advice.host_bound(effort, job, window), _is_cpu_busy(effort))
    if effort.elsewhere + effort.alone >= BUSY_PERCENT:
        return limit.doubted("Its GPUs may only be taking turns, as in a model that is split by layers.")
    return limit if main is not None else limit.doubted("Its workers and threads cannot be seen in this source.")


def _waiting(effort: Effort) -> Limit:
    cpu, workers = effort.own.known("cpu_percent"), round(effort.host["workers"])
    if cpu is None or effort.host.known("main_thread_percent") is None:
        missing = "The CPU's side of it is missing: its pid cannot be seen, or the source does not record that."
        return Limit("unknown", "leaves the GPU waiting, and the cause cannot be seen", (missing,), None, is_sure=False)
    facts = [f"It uses {cpu:.0f}% of a core, and no disk or lack of cores holds it up."]
    if workers:
        facts.append(_workers_text(effort))
    point = "waits for something between its GPU work: the network, a lock or a sleep"
    return Limit("waiting", point, tuple(facts), advice.look_inside(effort.process, "See where it waits:"))
