"""Starts small PyTorch jobs with a known bottleneck on a real GPU, and asks `gputop why` about each.

    python -m benchmarks.bottlenecks [NAME ...]

It needs PyTorch with CUDA in the same environment, and a free GPU with 8 GiB.
"""

import importlib.util
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import gputop

JOBS = Path(__file__).with_name("bottleneck_jobs.py")
START_SECONDS, SETTLE_SECONDS = 120, 10


class Case(NamedTuple):
    """`right` has the verdict that was built in, then any that says the same."""

    job: str
    right: tuple[str, ...]
    copies: int = 1
    one_core: bool = False


CASES = {
    "half-precision matmuls": Case("matmul_half", ("compute-bound",)),
    "fp32 matmuls": Case("matmul_fp32", ("no-tensor-cores",)),
    "elementwise": Case("elementwise", ("memory-bound",)),
    "tiny graph": Case("tiny_graph", ("small-kernels",)),
    "item at each step": Case("item", ("host-bound",)),
    "pinned upload": Case("upload_pinned", ("transfer-bound",)),
    "pageable upload": Case("upload_pageable", ("transfer-bound",)),
    "two workers": Case("two_workers", ("input-bound",)),
    "workers on one core": Case("six_workers", ("cpu-starved",), one_core=True),
    "checkpoints": Case("checkpoints", ("storage-bound",)),
    "sleep": Case("sleep", ("waiting",)),
    "two jobs": Case("matmul_half", ("shared",), copies=2),
    "spinning kernel": Case("spin", ("stuck",)),
    "idle": Case("idle", ("idle",)),
}


def start(case, folder, stack):
    job = subprocess.Popen([sys.executable, JOBS, case.job], cwd=folder, stdout=subprocess.PIPE, start_new_session=True)
    stack.callback(job.wait)
    stack.callback(os.killpg, job.pid, 9)
    if case.one_core:
        os.sched_setaffinity(job.pid, [max(os.sched_getaffinity(0))])
    return job


def told(case):
    """Checkpoints go to the working directory, since /tmp is often in memory."""
    with tempfile.TemporaryDirectory(dir=".") as folder, ExitStack() as stack:
        jobs = [start(case, folder, stack) for _ in range(case.copies)]
        for job in jobs:
            if not select.select([job.stdout], [], [], START_SECONDS)[0] or not job.stdout.readline():
                return None
        time.sleep(SETTLE_SECONDS)
        return gputop.why(jobs[0].pid)


def main(names):
    if unknown := set(names) - CASES.keys():
        return f"There is no case {min(unknown)!r}. There are: {', '.join(CASES)}."
    try:
        claim = gputop.claim(1)
    except gputop.NotEnoughGpus as error:
        print(f"This benchmark needs a free NVIDIA GPU. {str(error).splitlines()[0]}")
        return 0
    if importlib.util.find_spec("torch") is None:
        return "This benchmark needs PyTorch with CUDA."
    [card] = [gpu for gpu in gputop.snapshot().gpus if claim.uuids[0] in gpu.uuids]
    print(f"On {card.name}. Without performance counters, fp32 cannot be told from compute-bound.\n")
    print("| Job | Built | Told | Confidence | Busy | Right |\n| --- | --- | --- | --- | ---: | --- |")
    for name in names or CASES:
        case, verdict = CASES[name], told(CASES[name])
        if verdict is None:
            print(f"| {name} | {case.right[0]} | the job did not start | | | |", flush=True)
            continue
        outcome = "yes" if verdict.id in case.right else "no"
        print(
            f"| {name} | {case.right[0]} | {verdict.id} | {verdict.confidence} | {verdict.busy_percent} | {outcome} |",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
